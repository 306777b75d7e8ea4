"use strict";
// The replay's timeline. It uses page.js's helpers, and page.js calls `drawTimeline` with each refresh.
const SYMBOLS = { "gave-up": "triangle-down", "cut-off": "square", relinked: "triangle-up", failed: "x" };
const MOST_LABELS = 14;
let timeline, followedRound, shownExchange;

// A span or a mark is [kind, lane, start, end, round, text].
function laneTraces({ names, spans, marks }, lanePixels) {
  const describe = ([, lane, , , round, text]) => literal(`${names[lane]}, round ${round}: ${text.slice(0, 80)}`);
  const ofKind = (items, kind) => items.filter((item) => item[0] === kind);
  const bars = Object.entries(timeline.spanKinds).map(([kind, [name, color]]) => {
    const items = ofKind(spans, kind), width = Math.min(10, Math.max(0.7 * lanePixels, kind === "fault" ? 1 : 4));
    const twice = (value) => items.flatMap((item) => [value(item, 2), value(item, 3), null]);
    const marker = { symbol: "line-ns", size: width * 0.7, line: { color, width: 2 } }; // so that a brief one shows
    return { name, x: twice((item, end) => item[end]), y: twice((item) => item[1]), hovertext: twice(describe), customdata: twice((item) => item), mode: "lines+markers", line: { color, width }, marker };
  });
  const points = Object.entries(timeline.markKinds).map(([kind, [name, color]]) => {
    const items = ofKind(marks, kind), size = kind === "failed" ? 12 : Math.min(9, Math.max(5, 0.7 * lanePixels));
    return { name, x: items.map((item) => item[2]), y: items.map((item) => item[1]), hovertext: items.map(describe), customdata: items, mode: "markers", marker: { color, size, symbol: SYMBOLS[kind] } };
  });
  return [...bars, ...points].filter((trace) => trace.x.length).map((trace) => ({ ...trace, hoverinfo: "text" }));
}

// Only some lanes have room for a name, so zooming in shows more of them.
function laneLabels(names, [last, first]) {
  const low = Math.max(0, Math.ceil(first)), high = Math.min(names.length - 1, Math.floor(last));
  const step = Math.max(1, Math.ceil((high - low + 1) / MOST_LABELS));
  const tickvals = Array.from({ length: Math.floor((high - low) / step) + 1 }, (_, index) => low + index * step);
  return { tickvals, ticktext: tickvals.map((lane) => literal(names[lane].slice(0, 16))) };
}

function laneLayout(names, title, range) {
  const margin = Math.max(0.6, names.length / 50), lanes = [names.length - 1 + margin, -margin];
  return {
    font: STYLE.font, showlegend: true, legend: LEGEND, hovermode: "closest", margin: { l: 20, r: 8, t: 24, b: 32 },
    xaxis: { title: { text: title, standoff: 4 }, range, zeroline: false, showgrid: false },
    yaxis: { range: lanes, zeroline: false, automargin: true, ...laneLabels(names, lanes) },
  };
}

async function drawLanes() {
  const { names, axis, end } = timeline, lanes = $("lanes");
  const traces = laneTraces(timeline, (lanes.clientHeight - 60) / names.length);
  const annotations = traces.length ? [] : [{ text: "No fault or time-out.", xref: "paper", yref: "paper", showarrow: false }];
  await Plotly.react(lanes, traces, { ...laneLayout(names, axis, [-0.01 * end, 1.01 * end]), annotations }, CONFIG);
  lanes.on("plotly_relayout", (change) => {
    if (!Object.keys(change).some((key) => /^yaxis\.(auto)?range/.test(key))) return;
    const { tickvals, ticktext } = laneLabels(names, lanes.layout.yaxis.range);
    Plotly.relayout(lanes, { "yaxis.tickvals": tickvals, "yaxis.ticktext": ticktext });
  });
  lanes.on("plotly_click", ({ points: [{ customdata: [, lane, , , round] }] }) => {
    [$("agent").selectedIndex, $("around").value, stale] = [lane, Math.max(1, round), true];
  });
}

async function drawExchange(name, round) {
  const exchange = await ask("exchange", { name, round });
  $("exchange-title").textContent = exchange ? `Messages of agent ${name} around round` : `Agent ${name} has no traced round`;
  if (!exchange) return Plotly.purge("exchange");
  const { names, messages, updates } = exchange;
  $("around").value = exchange.round;
  const arrows = [[false, "message", BLUE], [true, "resent", ORANGE]].map(([isResent, label, color]) => {
    const chosen = messages.filter((message) => message[5] === isResent);
    const ends = (value) => chosen.flatMap((message) => [value(message, 0), value(message, 1), null]);
    const hovertext = ends(([from, to, sent, received, its]) => literal(`${names[from]} to ${names[to]}, round ${its}: ${((received - sent) * 1000).toFixed(2)} ms`));
    const marker = { color, size: chosen.flatMap(() => [0, 5, 0]), opacity: 1, line: { width: 0 } };
    return { name: label, x: ends((message, end) => message[2 + end]), y: ends((message, end) => message[end]), hovertext, hoverinfo: "text", mode: "lines+markers", line: { color, width: 1 }, marker };
  });
  const ticks = {
    name: "end of a round", x: updates.map((update) => update[1]), y: updates.map((update) => update[0]), mode: "markers+text", textposition: "top right", hoverinfo: "text",
    text: updates.map((update) => (update[2] === exchange.round ? update[2] : "")), hovertext: updates.map((update) => `end of round ${update[2]}`), marker: { symbol: "line-ns", size: 9, line: { width: 1.2 } },
  };
  const faults = laneTraces(exchange, 12).map((trace) => ({ ...trace, showlegend: false }));
  return Plotly.react("exchange", [...faults, ...arrows, ticks], laneLayout(names, "time, s", exchange.window_s), CONFIG);
}

async function drawTimeline() {
  if (!state.frames) return;
  if (!timeline) {
    timeline = await ask("timeline");
    $("messages").hidden = !timeline.hasTraces;
    $("around").onchange = () => { stale = true; };
    await drawLanes();
    Plotly.Plots.resize("graph"); // A live page has just made room for the timeline.
  }
  if (!timeline.hasTraces || playing) return;
  if (followedRound !== state.round) $("around").value = Math.max(1, (followedRound = state.round));
  const wanted = [graph.names[$("agent").selectedIndex], Math.round($("around").valueAsNumber) || 1];
  if (shownExchange !== (shownExchange = JSON.stringify(wanted))) await drawExchange(...wanted);
}
