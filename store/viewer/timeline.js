// Frames, shots, keyframes, hits, speech, numbers, relations and tracks along the video's length.

const shareOf = (video, time) => clamp((time - video.start) / (video.end - video.start), 0, 1);
const trackName = (label, track) => html("b", { style: tint(track) }, nameOf(label, track));
const period = ({ start, end }) => `${clock(start)} to ${clock(end)}`;
const jump = (frame, more) => go({ frame: `${frame.number}`, said: "", ...more }, true);

// The time under the pointer; none if a key made the click, or it was beside the lane.
function timeAt(video, event) {
  const lane = event.detail ? event.target.closest(".lane")?.getBoundingClientRect() : null;
  return lane ? video.start + ((event.clientX - lane.left) / lane.width) * (video.end - video.start) : undefined;
}

function bar(video, { start, end }, { tag = "button", ...attributes }, ...children) {
  const from = shareOf(video, start), style = `left:${percent(from)};width:${percent(shareOf(video, end) - from)}`;
  return html(tag, { "aria-label": attributes.title, ...attributes, style }, ...children);
}

// A click beside the lane's bars goes to the nearest frame.
function lane(video, attributes, ...children) {
  const onclick = (event) => event.target.closest("button") || jump(nearest(sampledOf(video), timeAt(video, event)));
  return html("div", { onclick, ...attributes, class: `lane ${attributes.class ?? ""}` }, ...children);
}
const row = (name, value, content, attributes = {}) =>
  html("div", { ...attributes, class: `row ${attributes.class ?? ""}` }, name, html("small", { class: "value" }, value), content);
const title = (text) => html("span", { class: "title" }, text);

function ruler(video, width) {
  const length = video.end - video.start;
  const step = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600].find((each) => each / length * width > 64) ?? length / 4;
  const ticks = [];
  for (let i = Math.ceil(video.start / step - 1e-6); (1 - shareOf(video, i * step)) * width > 40; i++) {
    ticks.push(html("span", { class: "tick", style: `left:${percent(shareOf(video, i * step))}` }, clock(i * step).replace(".0 ", " ")));
  }
  return lane(video, { class: "ruler" }, ticks);
}

// Each sampled frame fills the part of its shot that is nearer to it than to the others.
function filmstrip(video) {
  const frames = sampledOf(video);
  const border = (frame, other, end) => (other?.shot === frame.shot
    ? (frame.time + other.time) / 2
    : video.shots.find(({ shot }) => shot === frame.shot)?.[end] ?? (other ? (frame.time + other.time) / 2 : video[end]));
  return lane(video, { class: "film", "data-list": "lane" }, frames.map((frame, i) =>
    bar(video, { start: border(frame, frames[i - 1], "start"), end: border(frame, frames[i + 1], "end") }, {
      "data-frame": frame.number, title: `Frame ${frame.number}, at ${clock(frame.time)}`, onclick: () => jump(frame),
    }, frame.picture && html("img", { src: frame.picture, alt: "" }))));
}

function shotLane(video) {
  return lane(video, { "data-list": "lane" }, video.shots.map((shot) => {
    const frames = video.frames.filter((frame) => frame.shot === shot.shot);
    const choices = [frames.filter((frame) => frame.sampled), frames.filter((frame) => frame.picture), frames];
    return bar(video, shot, {
      class: "shot", "data-shot": shot.shot, title: `Shot ${shot.shot + 1}: from frame ${shot.first}, ${period(shot)}`,
      onclick: (event) => jump(nearest(choices.find((some) => some.length), timeAt(video, event) ?? shot.start)),
    }, `${shot.shot + 1}`);
  }));
}

// Pictures stand as near to their marks as they can without covering each other.
function keyframeLane(video, width) {
  const frames = video.frames.filter((frame) => video.keyframes.includes(frame.number));
  const pictured = frames.filter((frame) => frame.picture), lefts = new Map();
  const pitch = Math.min(clamp((30 * video.size[0]) / video.size[1], 20, 56) + 2, width / pictured.length);
  let limit = 0;
  for (const frame of pictured) limit = lefts.set(frame, Math.max(limit, shareOf(video, frame.time) * width - pitch / 2)).get(frame) + pitch;
  limit = width;
  for (const frame of pictured.toReversed()) limit = lefts.set(frame, Math.min(limit - pitch, lefts.get(frame))).get(frame);
  return lane(video, { class: pictured.length ? "keyframes pictured" : "keyframes", "data-list": "lane" }, frames.map((frame) => {
    const title = `Keyframe ${frame.number}, at ${clock(frame.time)}`, at = `left:${percent(shareOf(video, frame.time))}`;
    const attributes = { title, "aria-label": title, "data-frame": frame.number, onclick: () => jump(frame) };
    if (!frame.picture) return html("button", { ...attributes, class: "keyframe mark", style: at });
    return [
      html("i", { class: "mark", style: at }),
      html("button", { ...attributes, class: "keyframe", style: `left:${lefts.get(frame)}px;width:${pitch - 2}px` },
        html("img", { src: frame.picture, alt: "" })),
    ];
  }));
}

function hitRow(video) {
  const bars = (search?.hits ?? []).map((hit, i) => hit.id === video.id &&
    bar(video, hit, {
      class: "hit", "data-hit": i + 1, title: `Hit ${i + 1}: ${period(hit)}, score ${hit.score.toFixed(2)}`,
      onclick: () => go(placeOfHit(i + 1), true),
    }, `${i + 1}`));
  return search && row(title(html("q", {}, search.query)), "", lane(video, { "data-list": "lane" }, bars));
}

function sayButton(video, said, utterance) {
  return {
    "data-said": said, class: filter.isSaid(utterance.text) ? "said found" : "said",
    onclick: (event) => jump(frameDuring(video, utterance, timeAt(video, event)), { said: `${said}` }),
  };
}

function textRows(video) {
  let said = 0;
  return video.texts.map(({ name, count, utterances }) =>
    row(title(count > utterances.length ? `${name}, the first ${number(utterances.length)}` : name), "",
      lane(video, { "data-list": "lane" }, utterances.map((utterance) =>
        bar(video, utterance, { ...sayButton(video, said++, utterance), title: utterance.text }, utterance.text)))));
}

function numberRow(video, { name, points }, i) {
  const values = points.map(([, value]) => value), low = Math.min(...values), high = Math.max(...values);
  const line = points.map(([time, value]) => `${shareOf(video, time)},${high > low ? (high - value) / (high - low) : 0.5}`);
  const short = (value) => `${Number(value.toPrecision(3))}`;
  return row(title([name, " ", html("small", {}, `${short(low)} to ${short(high)}`)]), "",
    lane(video, { class: "series" }, svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
      svg("polyline", { points: [line[0], ...line].join(" ") }))), { "data-series": i });
}

function relationRows(video) {
  const shown = video.spans.filter((span) => isShown(span.predicate));
  const isFound = (span) => filter.isTriple([span.subject_label, span.predicate, span.object_label]);
  const groups = Map.groupBy(shown.toSorted((a, b) => isFound(b) - isFound(a)), (span) => relationKey(span.subject, span.predicate, span.object));
  return [...groups].map(([key, spans]) => {
    const { subject, predicate, object, subject_label, object_label } = spans[0];
    const best = least(spans, (span) => -span.score);
    const scoreIn = (frame) => frame.edges.find((edge) => relationKey(...edge) === key)?.[3];
    const show = (span, time) => {
      const clearest = least(video.frames.filter((frame) => frame.time >= span.start && frame.time <= span.end), (frame) => -(scoreIn(frame) ?? 0));
      jump(frameDuring(video, span, time ?? clearest?.time, scoreIn), { relation: key });
    };
    return row(
      html("button", { class: "title", onclick: () => show(best) },
        trackName(subject_label, subject), ` ${predicate} `, trackName(object_label, object)),
      best.score.toFixed(2),
      lane(video, {}, spans.toSorted((a, b) => a.start - b.start).map((span) => bar(video, span, {
        class: "span", title: `${period(span)}, score ${span.score.toFixed(2)}`, onclick: (event) => show(span, timeAt(video, event)),
      }, spans.length > 1 && span.score.toFixed(2)))),
      {
        class: present(["relation", isSpatial(predicate) && "minor", isFound(best) && "found"]).join(" "),
        style: tint(subject), "data-relation": key, "data-of": `${subject} ${object}`,
      });
  });
}

function trackRow(video, { track, label, score, runs }) {
  const has = (frame) => frame.objects.some((object) => object.track === track);
  const show = (time) => jump(nearest(video.frames.filter(has), time) ?? nearest(sampledOf(video), runs[0][0]), { object: `${track}`, relation: "" });
  const onclick = () => (state.object === `${track}` ? go({ object: "", relation: "" }) : show(frameOf(video, state.frame).time));
  return row(html("button", { class: "title", onclick }, trackName(label, track)), score?.toFixed(2),
    lane(video, { onclick: (event) => show(timeAt(video, event)) }, runs.map(([start, end]) => bar(video, { start, end }, { tag: "i", class: "span" }))),
    { class: "track", style: tint(track), "data-of": track });
}

function drawTimeline(video) {
  const { counts } = video, relations = relationRows(video), sampled = sampledOf(video).length;
  const part = (shown, count, noun) => (shown < count ? `${number(shown)} of ` : "") + counted(count, noun);
  const heading = (text, ...more) => html("div", { class: "bar heading" }, html("h3", { "data-text": text }), more);
  const unasked = new Set(video.spans.filter((span) => !isShown(span.predicate)).map((span) => relationKey(span.subject, span.predicate, span.object))).size;
  fill("lanes", row(title(""), "", lane(video, {})));
  const { width } = byId("lanes").querySelector(".lane").getBoundingClientRect();
  fill("lanes",
    row(html("span", { id: "focus" }), "", ruler(video, width)),
    row(title(part(sampled, counts.sampled, "sampled frame")), "", filmstrip(video)),
    counts.shots && row(title(part(video.shots.length, counts.shots, "shot")), "", shotLane(video)),
    counts.keyframes && row(title(part(video.keyframes.length, counts.keyframes, "keyframe")), "", keyframeLane(video, width)),
    hitRow(video));
  fill("rows",
    textRows(video), video.numbers.map((series, i) => numberRow(video, series, i)),
    video.stages.includes("graph") && html("div", { "data-list": "" },
      heading(counted(relations.length, "relation"),
        video.spans.length < counts.spans && html("small", {}, `from ${part(video.spans.length, counts.spans, "span")}`),
        unasked && html("button", { class: "link", onclick: () => go({ spatial: "1" }) }, `show ${number(unasked)} spatial`)),
      relations),
    video.tracks.length && html("div", { "data-list": "" },
      heading(part(video.tracks.length, counts.tracks, "track")), video.tracks.map((track) => trackRow(video, track))));
}

function drawTranscript(video) {
  fill("transcript-name", video.texts.map((lane) => lane.name).join(", "));
  fill("transcript", utterancesOf(video).map((utterance, said) =>
    html("button", sayButton(video, said, utterance), html("small", {}, clock(utterance.start)), html("span", {}, utterance.text))));
}

// Marks the present frame and what is chosen. A chosen object's rows are the only ones listed.
function markTimeline(video, frame) {
  byId("timeline").style.setProperty("--now", percent(shareOf(video, frame.time)));
  const utterances = utterancesOf(video);
  const said = utterances[state.said] ? Number(state.said) : utterances.findIndex(({ start, end }) => start <= frame.time && frame.time <= end);
  fill("caption", said >= 0 && html("span", {}, utterances[said].text));
  const now = { frame: frame.number, shot: frame.shot, hit: state.hit, said };
  for (const [name, value] of Object.entries(now)) {
    for (const element of all(`[data-${name}]`, byId("video"))) element.setAttribute("aria-current", element.dataset[name] === `${value}`);
  }
  reveal(byId("transcript").querySelector('[aria-current="true"]'), byId("transcript"));
  for (const element of all("[data-series]")) {
    element.querySelector(".value").textContent = video.numbers[element.dataset.series].values[frame.number] ?? "";
  }
  const track = video.tracks.find((each) => `${each.track}` === state.object);
  const holding = new Set(frame.edges.map((edge) => relationKey(...edge)));
  for (const element of all("[data-of]", byId("rows"))) {
    const { of, relation } = element.dataset;
    element.hidden = Boolean(track) && !of.split(" ").includes(state.object);
    element.classList.toggle("chosen", relation ? relation === state.relation : of === state.object);
    element.classList.toggle("now", holding.has(relation));
  }
  for (const heading of all(".heading h3")) {
    const count = all("[data-of]:not([hidden])", heading.closest("[data-list]")).length;
    heading.textContent = (track ? `${count} of ` : "") + heading.dataset.text;
  }
  if (byId("focus").dataset.object === state.object) return; // Redrawing would lose a click during Play.
  byId("focus").dataset.object = state.object;
  byId("focus").replaceChildren(track ? html("button", {
    class: "chip", title: "Show all objects again (Escape)", onclick: () => go({ object: "", relation: "" }),
  }, "Only ", trackName(track.label, track.track), " ×") : html("h3", {}, "Timeline"));
}
