"""The terminal workbench. It presents what a backend gives, and holds no analysis."""
