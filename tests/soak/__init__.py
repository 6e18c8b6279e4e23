"""Mixed runs with checked answers, while parts of the service fail, and what they leave behind."""
