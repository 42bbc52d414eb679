"use strict";
// Names, keys and reasons come from users and other nodes: they enter the page
// only as text nodes.

const keepSeconds = 300;
const samples = [];
let previous;

const byId = (id) => document.getElementById(id);
const whole = (n) => Math.round(n).toLocaleString("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const tone = (state) => ({ SYNC: "good", PUBLISHING: "good", COPY: "busy", INIT: "busy", WAITING: "busy" })[state] ?? "bad";

function size(n) {
  const step = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${+(n / 1024 ** step).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

function duration(s) {
  const [unit, name] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([u]) => s >= 2 * u) ?? [1, "s"];
  return `${Math.round(s / unit)} ${name}`;
}

function html(tag, className, ...children) {
  const e = Object.assign(document.createElement(tag), { className });
  e.append(...children.filter(Boolean));
  return e;
}

function svg(tag, attributes, text = "") {
  const e = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) e.setAttribute(name, value);
  e.textContent = text;
  return e;
}

function card(name, state, mood, ...body) {
  const e = html("div", `card ${mood}`, html("div", "title", html("b", "", name), html("span", "pill", state)), ...body);
  e.dataset.mood = mood;
  return e;
}

function linkCard(name, link, progress, copied) {
  const facts = [link.kind, `lag ${whole(link.lag_changes)} changes, ${link.lag_seconds.toFixed(1)} s`, `gaps ${link.out_of_sync_count}`];
  if (link.conflicts) facts.push(`conflicts ${whole(link.conflicts)}`);
  const copying = link.state === "COPY";
  return card(name, link.state, tone(link.state),
    html("p", "note", facts.join(" · ")),
    link.reason && html("p", "note reason", link.reason),
    copying && Object.assign(html("progress", ""), { value: progress }),
    copying && html("p", "note", `about ${Math.floor(100 * progress)}%${copied}`));
}

function selfCard(s) {
  const facts = [["position", `${s.position.epoch}:${s.position.seq}`], ["dataset", s.dataset + (s.mirrored ? ", mirrored" : "")]];
  if (s.leader && s.leader !== s.address) facts.push(["writes go to", s.leader]);
  if (s.outbox.bytes) facts.push(["outbox", `${size(s.outbox.bytes)} of ${size(s.outbox.retention)}`]);
  if (s.verify) facts.push(["verified", s.verify.error || (s.verify.equal ? "equal" : `${whole(s.verify.left)} differences`)]);
  for (const p of s.publishing) {
    facts.push(["feed", p.feed], ["", html("span", `pill ${tone(p.state)}`, p.state)], ["unpublished", whole(p.unpublished_changes)]);
    if (p.reason) facts.push(["", p.reason]);
  }
  return card(s.address, s.role, s.healthy ? "good" : "bad", html("dl", "", ...facts.flatMap(([k, v]) => [html("dt", "", k), html("dd", "", v)])));
}

function drawTopology(s) {
  const self = selfCard(s);
  const sources = s.following.map((l) => linkCard(l.feed, l, l.copy.progress, `, ${whole(l.copy.rows)} rows, ${size(l.copy.bytes)}, at ${l.copy.cursor}`));
  const sinks = s.sinks.map((k) => linkCard(k.name || k.id, k, k.copy_progress, ""));
  const fill = (id, cards, none) => byId(id).replaceChildren(...(cards.length ? cards : [html("p", "note", none)]));
  fill("self", [self]);
  fill("following", sources, "This node follows nothing.");
  fill("sinks", sinks, "Nothing follows this node.");

  const origin = byId("topology").getBoundingClientRect();
  const wire = (from, to, mood) => {
    const a = from.getBoundingClientRect(), b = to.getBoundingClientRect();
    const x1 = a.right - origin.left, y1 = a.top + a.height / 2 - origin.top;
    const x2 = b.left - origin.left - 9, y2 = b.top + b.height / 2 - origin.top, middle = (x1 + x2) / 2;
    return [
      svg("path", { class: mood, d: `M${x1},${y1} C${middle},${y1} ${middle},${y2} ${x2},${y2}` }),
      svg("polygon", { class: mood, points: `${x2},${y2 - 5} ${x2 + 9},${y2} ${x2},${y2 + 5}` }),
    ];
  };
  byId("wires").replaceChildren(...sources.flatMap((c) => wire(c, self, c.dataset.mood)), ...sinks.flatMap((c) => wire(self, c, c.dataset.mood)));
}

function drawPlot(field) {
  const area = byId(field).querySelector("svg"), { width, height } = area.getBoundingClientRect();
  const newest = samples.at(-1), span = Math.max(20, newest.at - samples[0].at);
  const peak = Math.max(1, ...samples.map((p) => p[field])), power = 10 ** Math.floor(Math.log10(peak));
  const top = power * [1, 2, 4, 6, 10].find((m) => m * power >= peak);
  const left = 42, floor = height - 20;
  const x = (at) => width - ((newest.at - at) / span) * (width - left), y = (v) => floor - (v / top) * (floor - 10);
  const points = samples.map((p) => `${x(p.at)},${y(p[field])}`).join(" ");
  area.replaceChildren(
    ...[0, top / 2, top].flatMap((v) => [
      svg("line", { x1: left, x2: width, y1: y(v), y2: y(v) }),
      svg("text", { x: left - 6, y: y(v) + 4, "text-anchor": "end" }, short(v)),
    ]),
    svg("text", { x: left, y: height - 3 }, `${duration(span)} ago`),
    svg("text", { x: width, y: height - 3, "text-anchor": "end" }, "now"),
    svg("polygon", { points: `${x(samples[0].at)},${floor} ${points} ${width},${floor}` }),
    svg("polyline", { points }));
  byId(field).querySelector("b").textContent = field === "lag" ? newest.lag.toFixed(1) : whole(newest.rate);
}

function sample(s) {
  // After a restart or a new dataset, a difference of seqs is no rate.
  const elapsed = previous?.dataset === s.dataset ? s.uptime_seconds - previous.uptime_seconds : 0;
  if (elapsed > 0) {
    const at = performance.now() / 1000;
    const lag = Math.max(0, ...[...s.following, ...s.sinks].map((l) => l.lag_seconds));
    samples.push({ at, lag, rate: Math.max(0, s.position.seq - previous.position.seq) / elapsed });
    while (at - samples[0].at > keepSeconds) samples.shift();
  }
  previous = s;
}

function showHealth(word, reason) {
  Object.assign(byId("health"), { textContent: word, className: `pill ${reason ? "bad" : "good"}` });
  Object.assign(byId("trouble"), { textContent: reason, hidden: !reason });
  document.querySelector("main").classList.toggle("stale", word === "NO ANSWER");
}

async function refresh() {
  try {
    // fetch refuses an address that holds the password of --http-auth.
    const answer = await fetch(new URL("status", location.origin + location.pathname), { cache: "no-store", signal: AbortSignal.timeout(5000) });
    if (!answer.ok) throw new Error(`HTTP ${answer.status}`);
    const s = await answer.json();
    document.title = `${s.address} · ssdbjet`;
    byId("who").textContent = `node ${s.node} · ${s.version} · up ${duration(s.uptime_seconds)}`;
    showHealth(s.healthy ? "HEALTHY" : "NOT HEALTHY", s.reason);
    drawTopology(s);
    sample(s);
    if (samples.length) ["rate", "lag"].forEach(drawPlot);
  } catch (error) {
    showHealth("NO ANSWER", `The node does not answer (${error.message}). Below is what it last said.`);
  }
  setTimeout(refresh, 1000);
}

refresh();
