"""File types that hold rows. Each yields its rows, and knows nothing about labels."""
