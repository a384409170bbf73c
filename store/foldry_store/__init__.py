"""What the API and the workers share: jobs and their queue in Redis, files in a folder or S3."""
