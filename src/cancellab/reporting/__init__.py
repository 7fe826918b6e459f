"""Tables, figures, sentences, and the report made of them."""
