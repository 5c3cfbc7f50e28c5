sources:
  - name: raw
    schema: main
    loader: sftp_sync
    tables:
      - name: orders
        config:
          meta: {file_dir: orders}
          loaded_at_field: placed_at
          freshness:
            error_after: {count: 1, period: day}
models:
  - name: stg_orders
    columns:
      - name: order_id
        data_tests: [unique]
