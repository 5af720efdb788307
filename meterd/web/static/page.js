// Polls the daemon, and shows what it says for only as long as that can be vouched for.

import { clear, drawCurve, drawTrend } from "./charts.js";
import { $, setText, showMessage, showTable, showTile } from "./dom.js";

const LOST_MS = 5000;
const trendNodes = [...$("trends").children];
let live = null; // the last answer
let askedMs = Date.now(); // when it was asked for
let failure = "";
let curve = null;
let range = "hour";
let auditBefore = "";
let run = linkedRun();

function linkedRun() {
  return new URLSearchParams(location.hash.slice(1)).get("run") ?? "";
}

async function get(path, query, timeoutMs = LOST_MS) {
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { signal });
  if (!response.ok) throw new Error((await response.text()).trim().slice(0, 300));
  return response;
}

// Returns a function that asks again at once. An answer to an older question is dropped.
function poll(path, periodMs, query, show, fail) {
  let timer, turn = 0;
  return async function ask() {
    const [mine, sentMs] = [++turn, Date.now()];
    clearTimeout(timer);
    try {
      const answer = await (await get(path, query())).json();
      if (mine === turn) show(answer, sentMs);
    } catch (error) {
      if (mine === turn) fail(error.name === "Error" ? error.message : "the daemon does not answer");
    }
    if (mine === turn && !document.hidden) timer = setTimeout(ask, periodMs);
  };
}

function showFreshness() {
  const silentMs = Date.now() - askedMs;
  let why = "";
  if (failure || (silentMs > LOST_MS && !document.hidden)) why = failure || "the daemon does not answer";
  else if (live && !live.current) why = "the daemon answers, but its cycles have stopped";
  const since = live ? ` Everything below is from ${live.time}.` : "";
  showMessage($("stale"), why && `STALE: ${why}.${since}`);
  document.body.classList.toggle("stale", Boolean(why));
  if (!live) return;
  setText($("updated"), `${why ? "Last cycle" : "Live"} · ${live.time}`);
  // A tab in the background does not poll, so its title claims nothing.
  const flag = document.hidden ? "" : why ? "STALE · " : live.level ? `${live.summary} · ` : "";
  document.title = `${flag}${live.site} · meterd`;
}

function showLive(answer, sentMs) {
  const detail = answer.run;
  const changed = detail.name !== live?.run.name;
  [live, askedMs, failure, run] = [answer, sentMs, "", detail.name];
  document.querySelector("main").hidden = false;
  setText($("site"), live.site);
  setText($("summary"), live.summary);
  $("summary").className = live.level;
  $("run-list").hidden = live.run_count === 1;
  $("alarm-list").hidden = !live.alarms.rows.length;
  for (const id of ["alarms", "runs", "devices", "delivery"]) showTable($(id), live[id], run);

  setText($("run-name"), `Run ${run}`);
  setText($("quality"), detail.quality);
  $("quality").className = detail.level;
  setText($("reference"), `Reference ${detail.reference}`);
  showMessage($("problems"), detail.problems);
  for (const id of ["rate", "heat", "margin"]) showTile($(id), detail[id]);
  for (const id of ["readings", "gas", "hydrates"]) showTable($(id), detail[id]);
  if (changed) {
    for (const forget of [noDays, noTrend, noCurve]) forget("loading");
    for (const ask of [askDays, askTrend, askCurve]) ask();
  }
  if (curve) drawCurve($("curve"), curve, detail.points);
  showFreshness();
}

function noLive(why) {
  failure = why;
  showFreshness();
}

function showDays(days) {
  for (const id of ["today", "yesterday"]) showTile($(id), days[id]);
}

function noDays(note) {
  const tile = (label) => ({ label, value: "-", unit: "", note, level: "" });
  showDays({ today: tile("Today"), yesterday: tile("Yesterday") });
}

function showTrend(trend) {
  if (!trend.times_s.length) return noTrend("No record has closed in this range yet.");
  setText($("trend-note"), trend.note);
  trendNodes.forEach((node, i) => (node.hidden = i >= trend.lines.length));
  trend.lines.forEach((line, i) => drawTrend(trendNodes[i], trend, line));
}

function noTrend(why) {
  trendNodes.forEach(clear);
  setText($("trend-note"), why);
}

function showCurve(answer) {
  curve = answer;
  setText($("curve-note"), curve.note);
  drawCurve($("curve"), curve, live.run.points);
}

function noCurve(why) {
  curve = null;
  clear($("curve"));
  setText($("curve-note"), why);
}

function showAudit(page) {
  showTable($("audit"), page.table);
  $("newest").disabled = !auditBefore;
  $("older").disabled = !page.older;
  $("older").value = page.older;
}

function noAudit(note) {
  showTable($("audit"), { head: [], rows: [], note });
}

async function download(event) {
  event.preventDefault();
  try {
    const query = { ...Object.fromEntries(new FormData(event.target)), run };
    const response = await get("records.csv", query, 60_000);
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await response.blob());
    link.download = `${live.site}-${query.run}-${query.by}.csv`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    showMessage($("records-error"), "");
  } catch (error) {
    showMessage($("records-error"), error.message);
  }
}

const askLive = poll("api/live", 1000, () => ({ run, find: $("search").value }), showLive, noLive);
const askDays = poll("api/days", 3000, () => ({ run }), showDays, noDays);
const askTrend = poll("api/trend", 10_000, () => ({ run, range }), showTrend, noTrend);
const askCurve = poll("api/curve", 3000, () => ({ run }), showCurve, noCurve);
const askAudit = poll("api/audit", 5000, () => ({ before: auditBefore }), showAudit, noAudit);

$("search").addEventListener("input", askLive);
$("records").addEventListener("submit", download);
for (const button of $("ranges").children) {
  button.addEventListener("click", () => {
    range = button.value;
    for (const other of $("ranges").children) other.setAttribute("aria-pressed", other === button);
    askTrend();
  });
}
for (const button of [$("newest"), $("older")]) {
  button.addEventListener("click", () => {
    auditBefore = button.value;
    askAudit();
  });
}
addEventListener("hashchange", async () => {
  run = linkedRun();
  await askLive();
  $("run").scrollIntoView({ block: "nearest" });
});
document.addEventListener("visibilitychange", () => {
  showFreshness();
  if (!document.hidden) for (const ask of [askLive, askDays, askTrend, askCurve, askAudit]) ask();
});
setInterval(showFreshness, 500);
askLive();
askAudit();
