"""What the API and the workers share: job records and the queue in Redis, and files in a folder."""
