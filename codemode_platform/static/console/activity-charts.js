// The overview's charts, drawn with the Chart.js that Unfold ships.
const { points, isHourly } = JSON.parse(document.getElementById("chart-data").textContent);

const moment = (options) => new Intl.DateTimeFormat("en-US", { timeZone: "UTC", hourCycle: "h23", ...options }).format;
const DAY = { month: "short", day: "numeric" };
const HOUR = { hour: "2-digit", minute: "2-digit" };
const starts = points.map((point) => new Date(point.start));
const tick = moment(!isHourly ? DAY : points.length > 24 ? { weekday: "short", ...HOUR } : HOUR);
const title = moment(isHourly ? { ...DAY, ...HOUR, timeZoneName: "short" } : DAY);
const count = (value) => value.toLocaleString("en-US");
const duration = (ms) => (ms < 1000 ? `${+ms.toPrecision(3)} ms` : `${+(ms / 1000).toPrecision(3)} s`);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--cm-${name}`);

function series(label, tone, value) {
  const paint = colour(tone);
  const paints = { backgroundColor: paint, borderColor: paint, hoverBackgroundColor: paint, hoverBorderColor: paint };
  return { label, data: points.map(value), ...paints };
}

function draw(id, type, format, datasets) {
  const axis = { stacked: type === "bar", border: { display: false } };
  const ticks = { color: colour("muted"), font: { family: "Inter", size: 11 } };
  Chart.getChart(id)?.destroy();
  new Chart(id, {
    type,
    data: { labels: starts.map((start) => tick(start)), datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      datasets: { bar: { borderRadius: 2 }, line: { borderWidth: 2, pointRadius: 1.5, cubicInterpolationMode: "monotone" } },
      scales: {
        x: { ...axis, grid: { display: false }, ticks: { ...ticks, maxRotation: 0, maxTicksLimit: 6, autoSkipPadding: 16 } },
        y: { ...axis, min: 0, grid: { color: colour("line") }, ticks: { ...ticks, maxTicksLimit: 5, precision: 0, callback: format } },
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          filter: (item) => item.raw !== null,
          callbacks: {
            title: ([item]) => item && title(starts[item.dataIndex]),
            label: (item) => ` ${item.dataset.label}: ${format(item.raw)}`,
          },
        },
      },
    },
  });
}

function drawAll() {
  draw("executions-chart", "bar", count, [
    series("Failed", "bad", (point) => point.failed),
    series("Succeeded", "bar", (point) => point.executions - point.failed),
  ]);
  draw("latency-chart", "line", duration, [
    series("Median", "accent", (point) => point.median_ms),
    series("95th percentile", "warn", (point) => point.p95_ms),
  ]);
}

drawAll();
document.fonts.ready.then(drawAll);
new MutationObserver(drawAll).observe(document.documentElement, { attributeFilter: ["class"] }); // the theme
