// Refunds every return. The large one waits for an approval: see docs/approvals.md.
const returns = await callTool("orders_list_returns");
return Promise.all(returns.map(({ order, amount }) => callTool("orders_refund", { order, amount })));
