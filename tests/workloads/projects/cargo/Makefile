test:
	+cargo test
