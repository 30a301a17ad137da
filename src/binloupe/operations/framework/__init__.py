"""What all operations share: requests, results, paging and presentation."""
