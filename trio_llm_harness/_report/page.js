// Draws the pictures. Data reaches the document only as text nodes and properties, never as markup.
"use strict";

const STEP = 22; // pixels between two entries at one instant
const TIGHTEST = 0.86; // the scale at which two marks would touch
const MARGIN = 14;
const OPEN_AT_FIRST = 5;

const BARS = [
  ["life job", "job"],
  ["life request", "request"],
  ["life stub", "stub call"],
  ["held", "held at a gate"],
  ["paused", "pause or hang"],
  ["backoff", "back-off"],
];
const MARKS = {
  done: ["M-3 0l2 2.5 4-5", "completed"],
  failed: ["M-2.5-2.5l5 5m0-5l-5 5", "failed"],
  cut: ["M-.5-3.5l-3 7m7-7l-3 7", "cut"],
  timeout: ["M0-4v4l3 2", "timeout"],
  interrupted: ["M1.5-4.5l-4 4.5h5l-4 4.5", "interrupt"],
  left: ["M-3 0h6", "cancelled"],
  advance: ["M-3.5-3l3 3-3 3m4.5-6l3 3-3 3", "advance"],
  error: ["M0-3.5v3.5m0 3v.5"],
  note: ["M0-3.5v.5m0 3v3.5"],
  skip: ["M-3.5 0h.1M0 0h.1M3.5 0h.1"],
};

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function place(node, left, right) {
  node.style.left = `${left}px`;
  if (right !== undefined) node.style.width = `${right - left}px`;
  return node;
}

function mark(kind) {
  if (!Object.hasOwn(MARKS, kind)) return el("span", "mark tick");
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "-8 -8 16 16");
  path.setAttribute("d", MARKS[kind][0]);
  svg.append(path);
  return el("span", `mark ${kind}`, svg);
}

const number = (value, digits) => value.toLocaleString("en", { maximumFractionDigits: digits });
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

function duration(seconds) {
  const units = [[172800, 86400, "days"], [3600, 3600, "h"], [120, 60, "min"], [1, 1, "s"], [1e-3, 1e-3, "ms"]];
  const [, size, unit] = units.find(([least]) => seconds >= least * 0.999999) ?? [0, 1e-6, "µs"];
  return seconds ? `${number(seconds / size, size === 1 ? 3 : 1)} ${unit}` : "0 s";
}

// Every entry gets a column of its own, so that order shows within an instant. The gap between two
// instants grows with the logarithm of its length, so that a millisecond and an hour both stay legible.
function layOut(steps, room) {
  const instants = [];
  steps.forEach((step, i) => {
    if (instants.at(-1)?.time === step.time) instants.at(-1).last = i;
    else instants.push({ time: step.time, first: i, last: i });
  });
  let x = MARGIN;
  instants.forEach((instant, i) => {
    instant.gap = i ? instant.time - instants[i - 1].time : 0;
    instant.label = `${number(instant.time, instant.gap && instant.gap < 9e-4 ? 9 : 3)} s`;
    instant.from = x;
    instant.left = x += i ? 50 + 12 * Math.log10(1 + instant.gap * 10) : 0;
    const size = instant.last - instant.first + 1;
    instant.right = x += Math.max(size * STEP, instant.label.length * 7 + 6);
    for (let k = 0; k < size; k++) {
      steps[instant.first + k].x = instant.left + ((k + 0.5) * (x - instant.left)) / size;
    }
  });
  const fit = room / (x + MARGIN);
  const scale = fit < TIGHTEST ? 1 : Math.min(fit, 2);
  for (const step of steps) step.x *= scale;
  for (const instant of instants) for (const edge of ["from", "left", "right"]) instant[edge] *= scale;
  return { instants, end: (x + MARGIN / 2) * scale, width: Math.max(room, (x + MARGIN) * scale) };
}

function drawAxis({ instants }) {
  const [track, bands] = [el("div", "track"), el("div", "bands")];
  for (const { from, left, right, gap, label } of instants) {
    if (gap) track.append(place(el("span", "gap", `+${duration(gap)}`), from, left));
    track.append(place(el("span", "instant", el("span", "", label)), left, right));
    bands.append(place(el("span", "band"), left, right));
  }
  return [el("div", "row axis", el("span", "label", "virtual time"), track), bands];
}

function drawSpan([kind, start, end], lane, steps, layout) {
  const [left, right] = [steps[start].x, end === null ? layout.end : steps[end].x];
  const bar = place(el("span", `bar ${kind} ${kind === "life" ? lane.kind : ""}`), left, right);
  const known = end !== null && steps[start].mark !== "skip" && steps[end].mark !== "skip";
  const seconds = known ? steps[end].time - steps[start].time : 0;
  bar.classList.toggle("open", end === null);
  if (kind !== "life" && seconds) {
    const long = `${kind === "backoff" ? "back-off" : kind} ${duration(seconds)}`;
    const fits = [long, duration(seconds)].find((text) => text.length * 6.5 + 22 < right - left);
    bar.title = long;
    if (fits) bar.append(el("span", "", fits));
  }
  return bar;
}

// How the lane ended, on whichever side of its bars has room.
function drawCaption(lane, steps, layout) {
  const spans = lane.spans ?? [];
  const open = spans.some(([, , end]) => end === null);
  const text = lane.steps.at(-1).text + (open ? " (and had not ended)" : "");
  const left = Math.min(lane.steps[0].x, ...spans.map(([, start]) => steps[start].x)) - 14;
  const ends = spans.map(([, , end]) => (end === null ? layout.end : steps[end].x));
  const right = Math.max(lane.steps.at(-1).x, ...ends) + 14;
  const after = layout.width - right >= Math.min(left, text.length * 6.5);
  if (Math.max(left, layout.width - right) < Math.min(120, text.length * 6.5)) return "";
  const caption = el("span", after ? "caption" : "caption before", text);
  return after ? place(caption, right, layout.width - 6) : place(caption, 6, left);
}

function listSteps(steps, lanes) {
  const width = Math.max(...steps.map((step) => lanes[step.lane].label.length));
  const line = (step) => `${step.time.toFixed(3).padStart(10)} s  ${lanes[step.lane].label.padEnd(width)}  ${step.text}`;
  return steps.map(line).join("\n");
}

function drawPanel(lane, test) {
  const events = lane.steps.map((step) => `${number(step.time, 6)} s  ${step.text}`).join("\n");
  const blocks = [...(lane.blocks ?? []).map((i) => test.blocks[i]), ["timeline", events]];
  const panel = el("dl", "panel");
  for (const [heading, text] of blocks) {
    const kind = heading.replace(" ", "-");
    panel.append(el("dt", `is-${kind}`, heading), el("dd", `is-${kind}`, text));
  }
  return panel;
}

function drawLane(lane, test, steps, layout) {
  const track = el("span", "track", ...(lane.spans ?? []).map((span) => drawSpan(span, lane, steps, layout)));
  for (const step of lane.steps) {
    const symbol = place(mark(step.mark), step.x);
    symbol.title = `${number(step.time, 6)} s: ${step.text}`;
    track.append(symbol);
  }
  if (lane.kind !== "advance") track.append(drawCaption(lane, steps, layout));
  const name = { advance: "clock", note: "note", explored: "explorer", error: "harness error" }[lane.kind] ?? lane.label;
  const label = el("span", "label", name);
  label.title = name;
  const row = el("button", `row lane-${lane.kind}`, label, track);
  let panel = null;
  row.ariaExpanded = "false";
  row.onclick = () => {
    panel ??= drawPanel(lane, test);
    if (panel.isConnected) panel.remove();
    else row.after(panel);
    row.ariaExpanded = String(panel.isConnected);
  };
  return row;
}

function drawLegend() {
  const bars = BARS.map(([kind, text]) => el("li", "", el("span", `bar ${kind}`), text));
  const marks = Object.entries(MARKS).filter(([, [, text]]) => text);
  return el("ul", "legend", ...bars, ...marks.map(([kind, [, text]]) => el("li", "", mark(kind), text)));
}

// A long test runs diagonally, so scrolling down moves right too. Otherwise it would show empty lanes.
function followLanes(scroller, rows, lanes, labels) {
  let top = 0;
  scroller.onscroll = () => {
    if (scroller.scrollTop === top) return;
    top = scroller.scrollTop;
    const along = top / (scroller.scrollHeight - scroller.clientHeight);
    const y = top + along * scroller.clientHeight;
    const lane = lanes[Math.max(0, rows.findLastIndex((row) => row.offsetTop <= y))];
    scroller.scrollLeft = lane.steps[0].x - along * 0.8 * (scroller.clientWidth - labels) - 2 * STEP;
  };
}

function drawTimeline(test, body) {
  const steps = test.steps.map(([time, lane, mark, text]) => ({ time, lane, mark, text }));
  const lanes = test.lanes.map((lane) => ({ ...lane, steps: [] }));
  for (const step of steps) lanes[step.lane].steps.push(step);
  const chart = el("div", "chart");
  const scroller = el("div", "scroller", chart);
  const text = el("details", "as-text", el("summary", "", "As text"), el("pre", "", listSteps(steps, lanes)));
  body.append(scroller, drawLegend(), text);

  const labels = Math.min(260, Math.max(110, ...lanes.map((lane) => lane.label.length * 7.3 + 30)));
  const layout = layOut(steps, scroller.offsetWidth - labels - 18); // less a scroll bar
  chart.style.setProperty("--labels", `${labels}px`);
  chart.style.width = `${labels + layout.width}px`;
  const clockFirst = lanes.toSorted((a, b) => (b.kind === "advance") - (a.kind === "advance"));
  const rows = clockFirst.map((lane) => drawLane(lane, test, steps, layout));
  chart.append(...drawAxis(layout), ...rows);
  followLanes(scroller, rows, clockFirst, labels);
}

function drawTest(test) {
  const requests = (test.lanes ?? []).filter((lane) => lane.kind === "request").length;
  const facts = test.steps && !test.left_out ? [count(requests, "request")] : [];
  if (test.steps) facts.push(duration(test.steps.at(-1)[0]));
  const gist = test.status === "passed" ? "" : (test.message ?? "").split("\n", 1)[0];
  const summary = el("summary", "", el("span", `status ${test.status}`, test.status), el("span", "name", test.name));
  summary.append(el("span", "gist", gist), el("span", "facts", facts.join(" · ")));
  const section = el("details", `test test-${test.status}`, summary);
  const fill = () => {
    const body = el("div", "body");
    section.append(body);
    if (test.message) body.append(el("pre", "message", test.message));
    if (test.left_out) body.append(el("p", "left-out", test.left_out));
    if (test.steps) drawTimeline(test, body);
    else if (!test.left_out) body.append(el("p", "left-out", "There is no timeline."));
  };
  section.addEventListener("toggle", fill, { once: true });
  return section;
}

function drawPage({ counts, left_out, tests }) {
  const main = document.getElementById("tests");
  for (const [status, n] of Object.entries(counts)) {
    const text = status === "note" ? count(n, "note") : `${number(n)} ${status}`;
    document.getElementById("counts").append(el("span", `status ${status}`, text));
  }
  if (left_out) main.append(el("p", "left-out", left_out));
  if (!tests.length) main.append(el("p", "left-out", "No test that uses the harness was run."));
  const sections = tests.map(drawTest);
  sections.forEach((section, i) => {
    main.append(section);
    section.open = i < OPEN_AT_FIRST && (tests[i].status === "failed" || tests.length <= OPEN_AT_FIRST);
  });
  document.getElementById("filter").oninput = ({ target }) => {
    const wanted = target.value.toLowerCase();
    sections.forEach((section, i) => (section.hidden = !tests[i].name.toLowerCase().includes(wanted)));
  };
}

drawPage(JSON.parse(document.getElementById("data").textContent));
