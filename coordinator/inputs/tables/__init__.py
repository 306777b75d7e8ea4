"""Tables as spreadsheets and instruments save them."""
