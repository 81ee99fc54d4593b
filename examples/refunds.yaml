# Refunds over 100 need a person. docs/approvals.md walks through this.
tenant: shop
sources:
  - {name: orders, kind: python, toolset: "refunds_toolset:toolset"}
policies:
  default:
    rules:
      - {tools: orders_refund, when: "args.amount > 100", action: approve}
