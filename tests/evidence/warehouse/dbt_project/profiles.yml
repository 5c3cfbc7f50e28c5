shop:
  target: test
  outputs:
    test:
      type: duckdb
      path: w.db
