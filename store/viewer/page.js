// What is being looked at, and what changes it.

const { corpus, videos } = JSON.parse(byId("data").textContent);
const state = { video: null, row: 0, chosen: null, labels: null, relations: null, timer: null };

// The frame that shows most of what the filters ask for; otherwise one that is full but not crowded.
function bestRow(video) {
  const worth = video.frames.map(({ objects, edges }) =>
    1000 * objects.some((object) => object.sure && object.label === state.labels) +
    1000 * edges.some(([, predicate]) => predicate === state.relations) +
    100 * objects.some((object) => object.sure) -
    Math.abs(5 - objects.filter((object) => object.sure).length));
  return worth.indexOf(Math.max(...worth));
}

function toggle(kind, name) {
  state[kind] = state[kind] === name ? null : name;
  filter();
}

function filter() {
  const query = byId("search").value.trim().toLowerCase(), kinds = ["labels", "relations"];
  const shown = videos.filter((video) =>
    kinds.every((kind) => state[kind] === null || video[kind].includes(state[kind])) &&
    [video.id, ...video.labels, ...video.relations].some((text) => text.toLowerCase().includes(query)));
  for (const kind of kinds) {
    for (const term of byId(kind).querySelectorAll(".term")) {
      term.setAttribute("aria-pressed", term.title === state[kind]);
    }
  }
  fill("shown", `Showing ${shown.length} of ${counted(corpus.videos, "video")}`);
  fill("filters", kinds.map((kind) => state[kind] !== null &&
    html("button", { title: "Remove this filter", onclick: () => toggle(kind, null) }, `${state[kind]} ×`)));
  fill("videos",
    shown.map((video) =>
      html("button", { title: video.id, onclick: () => showVideo(video) },
        thumbnail(video, video.frames[bestRow(video)], false), html("span", { class: "clipped" }, video.id))),
    !shown.length && html("p", { class: "empty" },
      videos.length ? "No video on this page matches." : "This store holds no videos yet."));
  showVideo(shown.includes(state.video) ? state.video : shown[0]);
}

function showVideo(video) {
  play(false);
  Object.assign(state, { video, chosen: null });
  byId("video").hidden = !video;
  if (!video) return;
  for (const card of byId("videos").children) card.setAttribute("aria-current", card.title === video.id);
  const { frames, sampled } = video;
  fill("title", video.id);
  fill("facts", [
    video.size.join(" × "), clock(video.duration),
    (frames.length < sampled ? `${frames.length} of ` : "") + counted(sampled, "sampled frame"),
  ].join("  ·  "));
  byId("notice").hidden = Boolean(frames[0].picture);
  byId("masks-option").hidden = !frames.some(({ objects }) => objects.some((object) => object.mask));
  fill("strip", frames.map((frame, row) =>
    html("button", { title: `Frame ${frame.number}`, onclick: () => showFrame(row) }, thumbnail(video, frame, true))));
  drawTimeline(video, state.relations);
  showFrame(bestRow(video));
}

function showFrame(row = state.row) {
  const { video } = state;
  if (!video) return;
  state.row = (row + video.frames.length) % video.frames.length;
  const frame = video.frames[state.row], strip = byId("strip"), current = strip.children[state.row];
  fill("position", `Frame ${frame.number}  ·  ${clock(frame.time)}`);
  for (const button of strip.children) button.setAttribute("aria-current", button === current);
  const left = current.offsetLeft - strip.offsetLeft;
  strip.scrollLeft = Math.min(left, Math.max(strip.scrollLeft, left + current.offsetWidth - strip.clientWidth));
  byId("timeline").style.setProperty("--now", percent(frame.at));
  drawFrame(video, frame);
  drawGraph(video, frame, state.relations);
  highlight();
}

// `data-key` is the object that a click chooses; `data-of` lists the objects that a thing shows.
function highlight() {
  for (const element of byId("video").querySelectorAll("[data-key], [data-of]")) {
    const shows = (element.dataset.of ?? element.dataset.key).split(" ").includes(state.chosen);
    element.classList.toggle("chosen", shows);
    element.classList.toggle("faded", state.chosen !== null && !shows);
  }
  // The other ends of the chosen object's edges must stay readable.
  for (const edge of byId("graph").querySelectorAll(".edge.chosen")) {
    for (const key of edge.dataset.of.split(" ")) {
      byId("graph").querySelector(`[data-key="${key}"]`).classList.remove("faded");
    }
  }
}

function choose(event) {
  const { video } = state, target = event.target.closest("[data-key]"), lane = event.target.closest(".lane");
  if (target) state.chosen = state.chosen === target.dataset.key && !lane ? null : target.dataset.key;
  else if (event.target.closest("#frame, #graph")) state.chosen = null;
  const has = (frame) => frame.objects.some((object) => keyOf(object, frame) === state.chosen);
  if (lane) {
    const { left, width } = lane.getBoundingClientRect();
    showFrame(nearest(video, (event.clientX - left) / width));
  } else if (target && state.chosen !== null && !has(video.frames[state.row]) && video.frames.some(has)) {
    showFrame(video.frames.findIndex(has));
  } else {
    if (target?.closest("#frame, #graph")) revealRows();
    highlight();
  }
}

function revealRows() {
  for (const rows of byId("timeline").querySelectorAll(".rows")) {
    const row = rows.querySelector(`[data-key="${state.chosen}"]`);
    if (row) rows.scrollTop = row.offsetTop - rows.offsetTop;
  }
}

function play(on) {
  clearInterval(state.timer);
  state.timer = on ? setInterval(() => showFrame(state.row + 1), 450) : null;
  fill("play", on ? "Pause" : "Play");
}

byId("video").onclick = choose;
byId("play").onclick = () => play(!state.timer);
byId("search").oninput = filter;
byId("masks").onchange = byId("unsure").onchange = window.onresize = () => showFrame();
document.onkeydown = ({ key, target, altKey, metaKey }) => {
  if (target.id === "search" || altKey || metaKey) return;
  if (key === "Escape") state.chosen = null;
  const step = { ArrowLeft: -1, ArrowRight: 1, Escape: 0 }[key];
  if (step !== undefined) showFrame(state.row + step);
};
drawCorpus(corpus, videos, toggle);
filter();
