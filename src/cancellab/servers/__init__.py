"""Database servers: reaching them, their SQL, and starting throwaways."""
