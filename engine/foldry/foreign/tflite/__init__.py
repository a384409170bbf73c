"""TFLite and Circle, which is TFLite's schema with more operators and some other numbers."""
