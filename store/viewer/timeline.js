// Shots, keyframes, tracks and relations along the video's length.

const stretchOf = (from, to, more = {}) =>
  html("i", { ...more, style: `left:${percent(from)};width:${percent(to - from)}` });
const lane = (...children) => html("div", { class: "lane" }, ...children);
const heading = (text, content = html("div", {})) =>
  html("div", { class: "row" }, html("h2", {}, text), content);
const trackName = (label, track) => html("b", { style: tint(track) }, nameOf(label, track));

// The part of the timeline that is nearer to frames `first` to `last` than to others, in one shot.
function reach(video, first, last) {
  const at = (i) => video.frames[i].at, end = video.frames.length - 1;
  return [
    Math.max(first ? (at(first - 1) + at(first)) / 2 : 0, ...video.shots.filter((s) => s <= at(first))),
    Math.min(last < end ? (at(last) + at(last + 1)) / 2 : 1, ...video.shots.filter((s) => s > at(last))),
  ];
}

function trackRows(video) {
  const tracks = new Map();
  video.frames.forEach((frame, i) => {
    for (const { track, label } of frame.objects.filter((object) => object.track >= 0)) {
      if (!tracks.has(track)) tracks.set(track, { label, runs: [] });
      const { runs } = tracks.get(track);
      if (runs.at(-1)?.[1] === i - 1) runs.at(-1)[1] = i;
      else runs.push([i, i]);
    }
  });
  return [...tracks].sort(([a], [b]) => a - b).map(([track, { label, runs }]) =>
    html("button", { class: "row track", style: tint(track), "data-key": track },
      html("span", { class: "clipped" }, trackName(label, track)),
      lane(runs.map(([first, last]) => stretchOf(...reach(video, first, last))))));
}

function spanRows(video, wanted) {
  const rows = new Map();
  for (const span of video.spans.filter((span) => !wanted || span.predicate === wanted)) {
    const key = `${span.subject} ${span.object} ${span.predicate}`;
    rows.set(key, [...(rows.get(key) ?? []), span]);
  }
  return [...rows.values()].map((spans) => {
    const { subject, predicate, object, subject_label, object_label } = spans[0];
    const bars = spans.map(({ from, to, start, end, score }) =>
      stretchOf(...reach(video, nearest(video, from), nearest(video, to - 1e-5)), {
        title: `${clock(start)} to ${clock(end)}, score ${score.toFixed(2)}`,
      }));
    return html("button", {
      class: "row span", style: tint(subject), "data-key": subject, "data-of": `${subject} ${object}`,
    },
    html("span", { class: "clipped" },
      trackName(subject_label, subject), ` ${predicate} `, trackName(object_label, object)),
    lane(bars));
  });
}

function nearest(video, at) {
  const gaps = video.frames.map((frame) => Math.abs(frame.at - at));
  return gaps.indexOf(Math.min(...gaps));
}

function keyframeLane(video) {
  const marks = video.keyframes.flatMap(({ at, number, time, picture }) => {
    const title = `Keyframe ${number}, at ${clock(time)}`;
    const shift = `translateX(-${percent(at < 0.04 ? 0 : at > 0.96 ? 1 : 0.5)})`;
    return [
      html("i", { class: "mark", title, style: `left:${percent(at)}` }),
      picture && html("img", { src: picture, alt: title, title, style: `left:${percent(at)};transform:${shift}` }),
    ];
  });
  const pictured = video.keyframes.some((keyframe) => keyframe.picture);
  return html("div", { class: pictured ? "lane pictures" : "lane" }, marks);
}

function drawTimeline(video, wanted) {
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((at) =>
    html("span", { class: "tick", style: `left:${percent(at)};transform:translateX(-${percent(at)})` },
      clock(video.start + at * video.duration)));
  const shots = video.shots.map((from, i) => stretchOf(from, video.shots[i + 1] ?? 1, { class: "shot" }));
  const tracks = trackRows(video), spans = spanRows(video, wanted);
  const cut = video.spanCount > video.spans.length ? `, the longest ${video.spans.length}` : "";
  fill("timeline",
    heading("Timeline", lane(ticks)),
    shots.length && heading(counted(video.shotCount, "shot"), lane(shots)),
    video.keyframeCount && heading(counted(video.keyframeCount, "keyframe"), keyframeLane(video)),
    tracks.length && [heading(counted(tracks.length, "track")), html("div", { class: "rows" }, tracks)],
    spans.length && [heading(`Relations${cut}`), html("div", { class: "rows" }, spans)]);
}
