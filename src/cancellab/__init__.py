"""What happens to a query when its caller gives up. Subjects load this file, so it imports nothing."""
