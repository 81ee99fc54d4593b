// Three calls in one round trip. Try it: codemode run demo examples/sample-batch.js
const readings = [12, 45, 68, 89, 23, 91, 105, 34];

const { filtered } = await callTool("data_filter_records", { values: readings, min: 50 });
console.log(`kept ${filtered.length} of ${readings.length} readings`);

const { sum, avg, count } = await callTool("data_aggregate_sum", { values: filtered });
const { formatted } = await callTool("data_transform_format", { prefix: "METRIC", values: filtered });

return { sum, avg, count, formatted };
