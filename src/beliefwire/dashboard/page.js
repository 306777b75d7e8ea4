"use strict";
const $ = (id) => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const [BLUE, GREEN, ORANGE, VERMILION, PURPLE, SKY] = ["#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#56B4E9"];
const CONFIG = { displayModeBar: false, responsive: true };
const STYLE = { font: { family: "system-ui, sans-serif", size: 11, color: "#1d2430" }, uirevision: 1 };
const LEGEND = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
let graph, state, frame = "", playing = false, stale = true, neighboursOf = -1;

async function ask(name, query = {}, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/${name}?${new URLSearchParams({ token, frame, ...query })}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Plotly reads some HTML in its labels, and names must stay text.
const literal = (text) => String(text).replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);
const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });
const short = (value) =>
  value == null ? "–" : Number.isInteger(value) || typeof value === "string" ? String(value) : value.toPrecision(5);

function lines(pairs, color, width, dash) {
  const along = (axis) => pairs.flatMap(([a, b]) => [graph.points[a][axis], graph.points[b][axis], null]);
  return { x: along(0), y: along(1), mode: "lines", hoverinfo: "skip", line: { color, width, dash } };
}

function dots(agents, marker, extra) {
  const along = (axis) => agents.map((agent) => graph.points[agent][axis]);
  const hovertext = agents.map((agent) => `${literal(graph.names[agent])}: ${literal(short(graph.choices ? graph.choices[state.values[agent]] : state.values[agent]))}`);
  return { x: along(0), y: along(1), customdata: agents, hovertext, hoverinfo: "text", mode: "markers", marker, ...extra };
}

function arrowheads(color, size) {
  const heads = lines(graph.edges, color), sizes = graph.edges.flatMap(() => [0, Math.max(5, size / 3), 0]);
  return { ...heads, mode: "markers", marker: { symbol: "arrow", angleref: "previous", standoff: size / 2, size: sizes, color, opacity: 1, line: { width: 0 } } };
}

// Hypotheses have no order, so a few get a hue each, and the colour bar names them.
function choiceScale() {
  const names = graph.choices, count = names.length, hues = [BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY];
  const steps = names.flatMap((_, index) => [[index / count, hues[index]], [(index + 1) / count, hues[index]]]);
  const tickvals = [...names.keys()].filter((index) => index % Math.ceil(count / 24) === 0);
  return [
    { colorscale: count <= hues.length ? steps : "Portland", cmin: -0.5, cmax: count - 0.5 },
    { tickvals, ticktext: tickvals.map((index) => literal(names[index].slice(0, 16))) },
  ];
}

function drawGraph(neighbours) {
  const count = graph.names.length, chosen = $("agent").selectedIndex;
  const size = Math.max(7, Math.min(34, 190 / Math.sqrt(count)));
  const where = (...states) => graph.names.flatMap((_, agent) => (states.includes(state.states[agent]) ? [agent] : []));
  const alive = where("running"), thin = Math.max(0.6, size / 14);
  const colours = { color: alive.map((agent) => state.values[agent] ?? NaN), colorscale: "Cividis", cmin: graph.range?.[0], cmax: graph.range?.[1] };
  const colorbar = { title: { text: literal(graph.measure), side: "right" }, thickness: 12, len: 0.6, outlinewidth: 0 };
  const [scale, ticks] = graph.choices ? choiceScale() : [];
  const [low, high] = graph.range ?? [Math.min(...colours.color), Math.max(...colours.color)];
  const labelled = graph.names.slice(0, count <= 40 ? count : 0).map((name, agent) => {
    const inside = name.length <= 2, light = state.states[agent] === "running" && !graph.choices && state.values[agent] > (low + high) / 2;
    const [x, y] = graph.points[agent], color = inside && !light ? "#fff" : "#1d2430";
    return { x, y, text: literal(name.slice(0, 16)), showarrow: false, yshift: inside ? 0 : size / 2 + 9, font: { color } };
  });
  const hidden = { visible: false };
  const grey = `rgba(110,120,135,${Math.max(0.12, Math.min(0.55, 9 / Math.sqrt(graph.edges.length)))})`;
  return Plotly.react("graph", [
    lines(graph.edges, grey, thin),
    lines(neighbours.map((other) => [chosen, other]), "#14213d", thin),
    lines(state.marked.slow, SKY, 1.6 * thin),
    lines(state.marked.lossy, ORANGE, 1.6 * thin, "dot"),
    lines(state.marked.cut, "#fff", 3 * thin + 1),
    lines(state.marked.cut, VERMILION, 2 * thin + 1, "5px,4px"),
    ...(graph.directed && graph.edges.length <= 1000 ? [arrowheads("#555b66", size)] : []),
    dots(alive, { size, ...colours, ...scale, colorbar: { ...colorbar, ...ticks }, line: { color: "#fff", width: size / 14 } }),
    dots(where("absent"), { size, color: "#9aa3b0", symbol: "circle-open" }),
    dots(where("paused"), { size: Math.max(11, size * 0.9), color: PURPLE, symbol: "square" }),
    dots(where("dead"), { size: Math.max(14, size), color: VERMILION, symbol: "x" }),
    dots([chosen], { size: size + 9, color: "#14213d", symbol: "circle-open", line: { width: 2 } }, { hoverinfo: "skip" }),
  ], { ...STYLE, showlegend: false, hovermode: "closest", dragmode: "pan", margin: { l: 0, r: 0, t: 0, b: 0 }, xaxis: hidden, yaxis: { ...hidden, scaleanchor: "x" }, annotations: labelled }, { ...CONFIG, scrollZoom: true });
}

function drawCurves() {
  const { round, ...curves } = state.curves;
  const looks = { error: ["error", BLUE], disagreement: ["disagreement", GREEN, "4px,3px"], share_right: ["share of agents that are right", BLUE] };
  const reachesZero = Object.values(curves).flat().slice(5).some((value) => value !== null && value < 1e-12);
  const rule = (x, color, dash) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color, width: 1, dash } });
  const last = state.frames ? graph.rounds : Math.min(graph.rounds, 1.15 * state.round + 10);
  const clusters = []; // faults that are too close to label one by one
  for (const { round, label } of state.faults.toSorted((a, b) => a.round - b.round)) {
    if (!clusters.length || round > clusters.at(-1).round + last / 25) clusters.push({ labels: new Set() });
    Object.assign(clusters.at(-1), { round }).labels.add(label);
  }
  return Plotly.react("curves", Object.entries(curves).map(([key, y]) => {
    const [name, color, dash] = looks[key];
    return { x: round, y, name, mode: "lines", line: { color, dash } };
  }), {
    ...STYLE, showlegend: true, legend: LEGEND, margin: { l: 44, r: 8, t: 24, b: 32 },
    xaxis: { title: { text: "round", standoff: 4 }, range: [0, last] },
    yaxis: curves.share_right ? { range: [-0.02, 1.02] } : reachesZero ? { type: "linear", rangemode: "tozero" } : { type: "log", nticks: 5 },
    shapes: [...state.faults.map((fault) => rule(fault.round, VERMILION, "dot")), rule(state.round, "#14213d")],
    annotations: clusters.map(({ round, labels }) => ({ x: round, yref: "paper", y: 1, yanchor: "top", xanchor: "left", textangle: 90, text: [...labels].join(", "), showarrow: false, font: { color: VERMILION, size: 10 } })),
  }, CONFIG);
}

function drawAgent(agent) {
  const chosen = $("agent").selectedIndex, condition = state.states[chosen];
  $("agent-state").textContent = $("agent-state").dataset.state = condition;
  for (const [action, needs] of Object.entries({ kill: "running", pause: "running", restart: "dead", resume: "paused" }))
    document.querySelector(`[data-action=${action}]`).disabled = condition !== needs;
  $("facts").replaceChildren(...Object.entries(agent.facts).flatMap(([key, value]) => [element("dt", key), element("dd", short(value))]));
  if (neighboursOf !== chosen) {
    const names = agent.neighbours.map((other) => graph.names[other]);
    $("neighbours").textContent = `Neighbours (${names.length}): ${names.join(", ")}`;
    $("link").replaceChildren(new Option("all links", ""), ...names.map((name) => new Option(`${graph.names[chosen]} – ${name}`, name)));
    neighboursOf = chosen;
  }
  const traces = Object.entries(agent.belief.series).map(([name, [x, y]], order) => {
    const color = order ? ORANGE : BLUE, peak = Math.max(...y); // at one scale, the wider curve would look flat
    return agent.belief.bars ? { name, x: x.map(literal), y, type: "bar", marker: { color } } : { name, x, y: y.map((value) => value / peak), mode: "lines", fill: "tozeroy", line: { color } };
  });
  const xaxis = { type: agent.belief.bars ? "category" : "linear", automargin: true };
  return Plotly.react("belief", traces, { ...STYLE, showlegend: true, legend: LEGEND, xaxis, yaxis: { visible: agent.belief.bars }, margin: { l: 30, r: 4, t: 22, b: 22 } }, CONFIG);
}

function drawStatus() {
  document.body.classList.toggle("replaying", state.frames > 0);
  $("status").textContent = $("status").dataset.state = state.status;
  $("round").textContent = `round ${state.round.toLocaleString()} of ${graph.rounds.toLocaleString()}`;
  $("progress").value = state.round / graph.rounds;
  $("slider").max = state.frames - 1;
  $("slider").value = frame === "" ? state.frames - 1 : frame;
  $("play").textContent = playing ? "Pause" : "Play";
  $("verdict").textContent = state.verdict;
  $("log").replaceChildren(...state.log.map((line) => {
    const row = document.createElement("tr"), who = line.agents.slice(0, 4).join(", ") + (line.agents.length > 4 ? ", …" : "");
    row.append(...[`${line.time_s.toFixed(2)} s`, `round ${line.round}`, who, line.what].map((text) => element("td", text)));
    return row;
  }));
}

async function refresh() {
  const [latest, agent] = await Promise.all([ask("state"), ask("agent", { name: graph.names[$("agent").selectedIndex] })]);
  state = latest;
  drawStatus();
  await Promise.all([drawGraph(agent.neighbours), drawCurves(), drawAgent(agent), drawTimeline()]);
}

async function control(action) {
  const agent = graph.names[$("agent").selectedIndex], input = $(action);
  const value = input?.type === "number" ? input.valueAsNumber : input?.value;
  const link = $("link").value ? [agent, $("link").value] : null;
  try {
    if (!link && ["cut", "heal"].includes(action)) throw new Error("Choose one of the agent's links first.");
    await ask("control", {}, { action, agent, link, value });
    $("problem").textContent = "";
  } catch (error) {
    $("problem").textContent = error.message;
  }
}

async function main() {
  graph = await ask("graph");
  $("title").textContent = graph.title;
  $("size").textContent = `${graph.names.length.toLocaleString()} agents, ${graph.links.toLocaleString()} links. Click an agent; scroll to zoom.`;
  $("agent").replaceChildren(...graph.names.map((name) => new Option(name)));
  await refresh();
  $("graph").on("plotly_click", ({ points }) => { $("agent").selectedIndex = points[0].customdata; stale = true; });
  $("agent").onchange = () => { stale = true; };
  $("slider").oninput = () => { frame = $("slider").valueAsNumber; playing = false; stale = true; };
  $("play").onclick = () => { playing = !playing; if (frame === "" || frame >= state.frames - 1) frame = 0; stale = true; };
  for (const button of document.querySelectorAll("[data-action]")) button.onclick = () => control(button.dataset.action);
  // A live page rests for a few times as long as it drew, so that a big graph leaves the processor to the agents.
  for (let dueAt = 0; ; await new Promise((wake) => setTimeout(wake, 40))) {
    if (playing) {
      frame = Math.min(state.frames - 1, frame + Math.ceil(state.frames / 150));
      playing = frame < state.frames - 1;
      stale = true;
    }
    if (document.hidden || !(stale || (!state.frames && performance.now() > dueAt))) continue;
    const began = performance.now();
    stale = false;
    await refresh().catch(() => { $("status").textContent = $("status").dataset.state = "disconnected"; playing = false; });
    dueAt = performance.now() + Math.min(2000, Math.max(400, 5 * (performance.now() - began)));
  }
}

main();
