"""The public functions: arguments, result dtypes and errors."""
