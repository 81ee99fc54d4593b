tenant: demo
sources:
  - {name: data, kind: python, toolset: demo_data}
  - {name: inventory, kind: python, toolset: demo_inventory}
  - {name: finance, kind: python, toolset: demo_finance}
  - {name: support, kind: python, toolset: demo_support}
policies:
  default:
    always_visible:
      - data_aggregate_sum
      - inventory_check_stock
      - inventory_report
      - finance_get_financial_summary
      - finance_audit_ledger
      - support_get_system_status
