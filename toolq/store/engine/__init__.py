"""Tables, rows, locks and transactions: what every transition is made of."""
