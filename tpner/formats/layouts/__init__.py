"""How a row holds its text and labels. Every layout works in every container."""
