// Drawing what `state` says, and the clicks and keys that change it.

let drawn = {}; // the state that is on the screen
let player = null;

// Go somewhere. A new place is one that Back returns from.
function go(changes, isNewPlace = false) {
  if (isNewPlace) play(false);
  Object.assign(state, changes);
  fill("lost");
  draw();
  writeAddress(isNewPlace);
}

function draw() {
  const changed = (...names) => names.some((name) => state[name] !== drawn[name]);
  const video = videoOf(state.video);
  if (changed("filter", "label", "predicate")) {
    filter = makeFilter(state);
    if (byId("filter").value !== state.filter) byId("filter").value = state.filter;
    drawList();
  }
  for (const card of byId("videos").children) {
    const isCurrent = card.dataset.video === state.video && card.dataset.hit === state.hit;
    card.setAttribute("aria-current", isCurrent);
    if (isCurrent && changed("video", "hit")) reveal(card, byId("videos"));
  }
  byId("video").hidden = !video;
  if (video) {
    const frame = frameOf(video, Number(state.frame));
    if (changed("video")) drawVideo(video);
    if (changed("video", "spatial", "filter", "label", "predicate")) {
      drawTimeline(video);
      drawTranscript(video);
    }
    if (changed("video", "object")) byId("rows").scrollTop = 0;
    byId("spatial").checked = Boolean(state.spatial);
    byId("others").checked = Boolean(state.others);
    byId("masks").checked = !state.unmasked;
    const shot = video.counts.shots > 1 && `shot ${frame.shot + 1} of ${number(video.counts.shots)}`;
    const kind = video.keyframes.includes(frame.number) ? "Keyframe" : "Frame";
    fill("position", present([`${kind} ${frame.number}`, clock(frame.time), shot]).join(" · "));
    markTimeline(video, frame);
    drawFrame(video, frame);
    if (video.stages.includes("graph")) drawGraph(video, frame);
    if (changed("relation", "object")) reveal(byId("rows").querySelector(".relation.chosen"), byId("rows"));
  }
  setTabStops();
  drawn = { ...state };
}

function drawVideo(video) {
  const has = (stage) => video.stages.includes(stage);
  fill("title", video.id);
  fill("facts", `${video.size.join(" × ")} · ${video.start > 0.05 ? period(video) : clock(video.end)}`,
    video.lacks.length && ` · no ${video.lacks.join(", ")} yet`);
  fill("failure", video.failure && `A stage failed: ${video.failure}`);
  fill("trouble", video.trouble && [
    "No pictures. If the source has only moved, write this page again with ", html("code", {}, "--videos DIR"), ". ",
    html("small", {}, video.trouble),
  ]);
  fill("others-name", has("tracks") ? "Untracked boxes" : "Low scores");
  byId("others-option").hidden = !has("objects");
  byId("masks-option").hidden = !video.frames.some(({ objects }) => objects.some((object) => object.mask));
  byId("graph-card").hidden = !has("graph");
  byId("transcript-card").hidden = has("graph") || !video.texts.length;
  byId("cards").className = present([!has("graph") && !video.texts.length && "single", has("tracks") && "tracked"]).join(" ");
}

// The address may be from another page, or typed.
function arrive() {
  play(false);
  const wanted = readAddress(), video = videoOf(wanted.video);
  filter = makeFilter(wanted);
  const lively = listed().find((place) => search || videoOf(place.video).tracks.length);
  const first = lively ?? listed()[0] ?? (videos[0] && placeIn(videos[0], bestFrame(videos[0])));
  Object.assign(state, wanted, video ? !/^\d+$/.test(wanted.frame) && { frame: `${bestFrame(video).number}` } : first);
  const isLost = wanted.video && !video;
  fill("lost", isLost && `The link is to ${wanted.video}, which is not on this page.`);
  draw();
  if (!isLost) writeAddress(false);
}

// The next sampled frame, forward or back, round the ends.
function stepped(by) {
  const frames = sampledOf(videoOf(state.video)), now = Number(state.frame);
  const next = by > 0 ? frames.find((frame) => frame.number > now) : frames.findLast((frame) => frame.number < now);
  return { frame: `${(next ?? frames.at(by > 0 ? 0 : -1)).number}`, said: "" };
}

function play(on) {
  clearInterval(player);
  player = on ? setInterval(() => go(stepped(1)), 500) : null;
  fill("play", on ? "Pause" : "Play");
}

function choose({ target }) {
  const key = target.closest("[data-key]")?.dataset.key ?? "", relation = target.closest("[data-relation]")?.dataset.relation;
  if (relation) go({ relation: relation === state.relation ? "" : relation });
  else go({ object: key === state.object ? "" : key, relation: "" });
}

// Play redraws the boxes between a press and its release, so the press chooses. A key has no press.
for (const panel of [byId("frame"), byId("graph")]) {
  panel.onpointerdown = (event) => event.button === 0 && event.target !== byId("graph") && choose(event);
  panel.onclick = (event) => !event.detail && choose(event);
}
byId("play").onclick = () => play(!player);
byId("back").onclick = () => go(stepped(-1));
byId("forward").onclick = () => go(stepped(1));
byId("spatial").onchange = ({ target }) => go({ spatial: target.checked ? "1" : "" });
byId("others").onchange = ({ target }) => go({ others: target.checked ? "1" : "" });
byId("masks").onchange = ({ target }) => go({ unmasked: target.checked ? "" : "1" });
byId("filter").oninput = ({ target }) => go({ filter: target.value });

// ← and → step through the frames, except in a lane that Tab has led to.
let hasTabbed = false;
document.addEventListener("pointerdown", () => (hasTabbed = false), true);
document.onkeydown = (event) => {
  const { key, target } = event, list = target.closest("[data-list]");
  hasTabbed ||= key === "Tab";
  if (event.altKey || event.metaKey || event.ctrlKey) return;
  if (target.id === "filter") return key === "Enter" && listed().length ? go(listed()[0], true) : undefined;
  if (key === "Escape") return go({ object: "", relation: "" });
  const across = { ArrowLeft: -1, ArrowRight: 1 }[key], down = { ArrowUp: -1, ArrowDown: 1, Home: -Infinity, End: Infinity }[key];
  const isLane = list?.dataset.list === "lane", by = down ?? (isLane && hasTabbed ? across : undefined);
  if (list && by) {
    const stops = stopsOf(list), next = stops[clamp(stops.indexOf(target) + by, 0, stops.length - 1)];
    next?.focus();
    if (isLane && !event.repeat) next.click();
  } else if (across && videoOf(state.video)) {
    Object.assign(state, stepped(across));
    draw();
    // Browsers refuse addresses that come as fast as a held key repeats.
    if (!event.repeat) writeAddress(false);
  } else return;
  event.preventDefault();
};
document.addEventListener("keyup", ({ key }) => key.startsWith("Arrow") && writeAddress(false));
document.addEventListener("focusin", setTabStops);
window.onpopstate = arrive;
window.onresize = () => {
  drawn.spatial = null;
  draw();
};
drawOverview();
arrive();
