"use strict";
// This script polls the node's /status route once a second, and redraws the page
// from the JSON that it gets. Start reading at refresh, at the end.
//
// Names, keys and reasons come from users and from other nodes. They must enter
// the page only as text nodes, never as HTML.

const refreshIntervalMs = 1000;
const requestTimeoutMs = 5000;
// The plots show at most this much of the past.
const historySeconds = 300;

// samples holds the points of the plots, oldest first. Each is { time, rate, lag }.
const samples = [];
// previousStatus is the last status that was received.
let previousStatus;

// Formatting

const compactNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function formatInteger(value) {
  return Math.round(value).toLocaleString("en");
}

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const exponent = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  const unitIndex = Math.min(exponent, units.length - 1);
  // Converting back to a number drops a trailing ".0".
  const amount = Number((bytes / 1024 ** unitIndex).toFixed(1));
  return `${amount} ${units[unitIndex]}`;
}

// formatDuration uses the largest unit of which the duration has at least two.
function formatDuration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [unitSeconds, unitName] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.round(seconds / unitSeconds)} ${unitName}`;
}

// colorClassOf returns the CSS class that colors a state of replication or publishing.
function colorClassOf(state) {
  switch (state) {
    case "SYNC":
    case "PUBLISHING":
      return "good";
    case "COPY":
    case "INIT":
    case "WAITING":
      return "busy";
    default:
      return "bad";
  }
}

// Building elements

function byId(id) {
  return document.getElementById(id);
}

// htmlElement creates an element. A child that is a string becomes a text node,
// and an empty child is left out.
function htmlElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function svgElement(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.textContent = text;
  return element;
}

// The topology: what this node follows, the node itself, and the sinks that follow it

function createCard(name, badge, colorClass, ...body) {
  const title = htmlElement("div", "title", htmlElement("b", "", name), htmlElement("span", "pill", badge));
  const card = htmlElement("div", `card ${colorClass}`, title, ...body);
  // The arrow that joins this card to the node's card has the same color.
  card.dataset.colorClass = colorClass;
  return card;
}

// replicationCard shows an entry of status.following or status.sinks. During a COPY it
// also shows copyProgress, which runs from 0 to 1, and then the text copyDetails.
function replicationCard(name, replication, copyProgress, copyDetails) {
  const facts = [
    replication.kind,
    `lag ${formatInteger(replication.lag_changes)} changes, ${replication.lag_seconds.toFixed(1)} s`,
    `gaps ${replication.out_of_sync_count}`,
  ];
  if (replication.conflicts) {
    facts.push(`conflicts ${formatInteger(replication.conflicts)}`);
  }

  const body = [htmlElement("p", "note", facts.join(" · "))];
  if (replication.reason) {
    body.push(htmlElement("p", "note reason", replication.reason));
  }
  if (replication.state === "COPY") {
    const bar = htmlElement("progress", "");
    bar.value = copyProgress;
    body.push(bar, htmlElement("p", "note", `about ${Math.floor(100 * copyProgress)}%${copyDetails}`));
  }
  return createCard(name, replication.state, colorClassOf(replication.state), ...body);
}

function upstreamCard(upstream) {
  const copy = upstream.copy;
  const copyDetails = `, ${formatInteger(copy.rows)} rows, ${formatBytes(copy.bytes)}, at ${copy.cursor}`;
  return replicationCard(upstream.feed, upstream, copy.progress, copyDetails);
}

function sinkCard(sink) {
  return replicationCard(sink.name || sink.id, sink, sink.copy_progress, "");
}

function describeVerify(verify) {
  if (verify.error) {
    return verify.error;
  }
  return verify.equal ? "equal" : `${formatInteger(verify.left)} differences`;
}

function thisNodeCard(status) {
  const list = htmlElement("dl", "");
  const addFact = (label, value) => list.append(htmlElement("dt", "", label), htmlElement("dd", "", value));

  addFact("position", `${status.position.epoch}:${status.position.seq}`);
  addFact("dataset", status.dataset + (status.mirrored ? ", mirrored" : ""));
  if (status.leader && status.leader !== status.address) {
    addFact("writes go to", status.leader);
  }
  if (status.outbox.bytes) {
    addFact("outbox", `${formatBytes(status.outbox.bytes)} of ${formatBytes(status.outbox.retention)}`);
  }
  if (status.verify) {
    addFact("verified", describeVerify(status.verify));
  }
  for (const publisher of status.publishing) {
    addFact("feed", publisher.feed);
    addFact("", htmlElement("span", `pill ${colorClassOf(publisher.state)}`, publisher.state));
    addFact("unpublished", formatInteger(publisher.unpublished_changes));
    if (publisher.reason) {
      addFact("", publisher.reason);
    }
  }
  return createCard(status.address, status.role, status.healthy ? "good" : "bad", list);
}

function fillColumn(id, cards, textIfEmpty) {
  const children = cards.length > 0 ? cards : [htmlElement("p", "note", textIfEmpty)];
  byId(id).replaceChildren(...children);
}

// arrowBetween returns the curve and the head of an arrow from the right edge of one
// card to the left edge of another. Both cards must be in the page already.
function arrowBetween(fromCard, toCard, colorClass) {
  const headLength = 9;
  const headHalfWidth = 5;

  const origin = byId("topology").getBoundingClientRect();
  const from = fromCard.getBoundingClientRect();
  const to = toCard.getBoundingClientRect();
  const startX = from.right - origin.left;
  const startY = from.top + from.height / 2 - origin.top;
  const endX = to.left - origin.left - headLength;
  const endY = to.top + to.height / 2 - origin.top;
  const middleX = (startX + endX) / 2;

  const curve = `M${startX},${startY} C${middleX},${startY} ${middleX},${endY} ${endX},${endY}`;
  const head = `${endX},${endY - headHalfWidth} ${endX + headLength},${endY} ${endX},${endY + headHalfWidth}`;
  return [
    svgElement("path", { class: colorClass, d: curve }),
    svgElement("polygon", { class: colorClass, points: head }),
  ];
}

function drawTopology(status) {
  const nodeCard = thisNodeCard(status);
  const upstreamCards = status.following.map(upstreamCard);
  const sinkCards = status.sinks.map(sinkCard);
  byId("self").replaceChildren(nodeCard);
  fillColumn("following", upstreamCards, "This node follows nothing.");
  fillColumn("sinks", sinkCards, "Nothing follows this node.");

  const incoming = upstreamCards.flatMap((card) => arrowBetween(card, nodeCard, card.dataset.colorClass));
  const outgoing = sinkCards.flatMap((card) => arrowBetween(nodeCard, card, card.dataset.colorClass));
  byId("arrows").replaceChildren(...incoming, ...outgoing);
}

// The plots

// recordSample adds a point to the plots. The rate is how fast the node's sequence
// number has grown since the previous status.
function recordSample(status) {
  const previous = previousStatus;
  previousStatus = status;

  // Sequence numbers cannot be compared across a change of dataset, or across a
  // restart, which shows as an uptime that has not grown.
  const sameDataset = previous?.dataset === status.dataset;
  const elapsedSeconds = sameDataset ? status.uptime_seconds - previous.uptime_seconds : 0;
  if (elapsedSeconds > 0) {
    const time = performance.now() / 1000;
    const changes = Math.max(0, status.position.seq - previous.position.seq);
    const lags = [...status.following, ...status.sinks].map((replication) => replication.lag_seconds);
    samples.push({ time, rate: changes / elapsedSeconds, lag: Math.max(0, ...lags) });
    while (time - samples[0].time > historySeconds) {
      samples.shift();
    }
  }
}

// axisMaximum returns a round number that is no less than peak, such as 400 for 317.
function axisMaximum(peak) {
  const powerOfTen = 10 ** Math.floor(Math.log10(peak));
  return powerOfTen * [1, 2, 4, 6, 10].find((multiple) => multiple * powerOfTen >= peak);
}

// drawPlot plots one field of the samples, in the figure whose id is that field's name.
function drawPlot(field, formatValue) {
  // The margins are in pixels, and leave room for the labels of the axes.
  const margin = { left: 42, top: 10, bottom: 20 };
  const minSpanSeconds = 20;

  const figure = byId(field);
  const plot = figure.querySelector("svg");
  const { width, height } = plot.getBoundingClientRect();
  const baseline = height - margin.bottom;

  const oldest = samples[0];
  const newest = samples.at(-1);
  const spanSeconds = Math.max(minSpanSeconds, newest.time - oldest.time);
  const maxValue = axisMaximum(Math.max(1, ...samples.map((sample) => sample[field])));
  const xOf = (time) => width - ((newest.time - time) / spanSeconds) * (width - margin.left);
  const yOf = (value) => baseline - (value / maxValue) * (baseline - margin.top);

  const gridLines = [0, maxValue / 2, maxValue].flatMap((value) => [
    svgElement("line", { x1: margin.left, x2: width, y1: yOf(value), y2: yOf(value) }),
    svgElement("text", { x: margin.left - 6, y: yOf(value) + 4, "text-anchor": "end" }, compactNumber.format(value)),
  ]);
  const timeLabels = [
    svgElement("text", { x: margin.left, y: height - 3 }, `${formatDuration(spanSeconds)} ago`),
    svgElement("text", { x: width, y: height - 3, "text-anchor": "end" }, "now"),
  ];
  const points = samples.map((sample) => `${xOf(sample.time)},${yOf(sample[field])}`).join(" ");
  const shading = svgElement("polygon", { points: `${xOf(oldest.time)},${baseline} ${points} ${width},${baseline}` });
  const curve = svgElement("polyline", { points });

  plot.replaceChildren(...gridLines, ...timeLabels, shading, curve);
  figure.querySelector("b").textContent = formatValue(newest[field]);
}

// Polling

// showHealth sets the badge in the header. If there is a reason, the badge is red
// and the reason appears below it.
function showHealth(label, reason) {
  const badge = byId("health");
  badge.textContent = label;
  badge.className = `pill ${reason ? "bad" : "good"}`;

  const banner = byId("problem");
  banner.textContent = reason;
  banner.hidden = !reason;

  document.querySelector("main").classList.toggle("stale", label === "NO ANSWER");
}

async function fetchStatus() {
  // The page's own URL may hold the password of --http-auth, and fetch refuses such
  // a URL. One that is built from the origin and the path has no password.
  const url = new URL("status", location.origin + location.pathname);
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(requestTimeoutMs) });
  if (!response.ok) {
    throw new Error(`HTTP ${response.status}`);
  }
  return response.json();
}

function showStatus(status) {
  document.title = `${status.address} · ssdbjet`;
  const uptime = formatDuration(status.uptime_seconds);
  byId("identity").textContent = `node ${status.node} · ${status.version} · up ${uptime}`;
  showHealth(status.healthy ? "HEALTHY" : "NOT HEALTHY", status.reason);
  drawTopology(status);

  recordSample(status);
  if (samples.length > 0) {
    drawPlot("rate", formatInteger);
    drawPlot("lag", (seconds) => seconds.toFixed(1));
  }
}

async function refresh() {
  try {
    showStatus(await fetchStatus());
  } catch (error) {
    showHealth("NO ANSWER", `The node does not answer (${error.message}). Below is what it last said.`);
  }
  setTimeout(refresh, refreshIntervalMs);
}

refresh();
