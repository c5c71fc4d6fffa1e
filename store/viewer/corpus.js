// The list of videos or of search hits, and the overview, whose labels and relations are filters.

const MOST_NAMED = 24; // of the videos that match but are not on the page

function drawOverview() {
  document.title = `${search ? `${search.query} · ` : ""}${corpus.name} · vidgraph`;
  fill("name", corpus.name);
  fill("counts", counted(corpus.videos, "video"), corpus.failed && [" · ", html("button", {
    class: "bad", onclick: () => Object.assign(byId("failures"), { open: true }).scrollIntoView(),
  }, `${number(corpus.failed)} failed`)]);
  fill("query", search && ["Hits for ", html("q", {}, search.query)]);
  const summary = (title, note) => html("summary", {}, html("h3", {}, title), note && html("small", {}, note));

  const among = corpus.surveyed < corpus.videos ? `videos of a sample of ${corpus.surveyed}` : "videos that have each";
  const terms = [
    ["labels", "label", "Labels", (contents) => contents.labels],
    ["predicates", "predicate", "Relations", (contents) => contents.relations.map(([, name]) => name)],
  ];
  for (const [kind, field, title, namesOf] of terms) {
    // A video that was asked for by id may have a term that the sample lacks.
    const counts = new Map(corpus[kind]);
    for (const name of corpus.contents.flatMap(namesOf)) counts.set(name, counts.get(name) ?? 0);
    const isMinor = (name) => kind === "predicates" && isSpatial(name);
    const buttons = [...counts].sort(([a], [b]) => isMinor(a) - isMinor(b)).map(([name, count]) =>
      html("button", {
        class: isMinor(name) ? "term minor" : "term", "data-field": field, "data-name": name,
        onclick: () => {
          go({ [field]: state[field] === name ? "" : name });
          byId("shown").scrollIntoView({ block: "nearest" });
        },
      }, `${name} `, count > 0 && html("small", {}, number(count))));
    fill(kind, buttons.length && [summary(title, among), html("div", { class: "terms", "data-list": "" }, buttons)]);
  }

  const more = (count, text) => count > 0 && html("p", {}, `and ${number(count)} ${text}, which store.failures lists`);
  fill("failures", corpus.failed && [
    summary("Failures", counted(corpus.failed, "video")),
    corpus.failures.map(({ cause, count, files }) =>
      html("details", { open: corpus.failures.length === 1 ? "" : undefined },
        html("summary", {}, html("b", { class: "bad" }, number(count)), ` ${cause}`),
        files.map(([id, message]) => html("p", { class: "failure" }, html("b", {}, id), ` ${message}`)),
        more(count - files.length, "more"))),
    more(corpus.failed - sum(corpus.failures, ({ count }) => count), "with other causes"),
  ]);
  byId("failures").open = !videos.length;
  fill("stages", summary("Stages", number(corpus.stages.length)), corpus.stages.map(([name, model]) =>
    html("p", {}, `${name} `, model && html("small", {}, String(model).split("/").pop()))));
}

const placeIn = (video, frame, more) => ({
  video: slugOf(video.id), frame: `${frame.number}`, hit: "", object: "", relation: "", said: "", ...more,
});

function placeOfHit(rank) {
  const hit = search.hits[rank - 1], video = videoOf(slugOf(hit.id));
  const said = utterancesOf(video).findIndex(({ text, start, end }) =>
    text === hit.text && start <= hit.end && hit.start <= end);
  return placeIn(video, frameOf(video, hit.frame), { hit: `${rank}`, said: said < 0 ? "" : `${said}` });
}

// Where each entry of the list leads.
function listed() {
  const places = search
    ? search.hits.map((_, i) => placeOfHit(i + 1))
    : videos.map((video) => placeIn(video, bestFrame(video)));
  return places.filter((place) => filter.ids.has(videoOf(place.video).id));
}

function card(place) {
  const video = videoOf(place.video), hit = search?.hits[place.hit - 1];
  return html("button", {
    class: hit ? "hit" : "", "data-video": place.video, "data-hit": place.hit, onclick: () => go(place, true),
  },
  thumbnail(video, frameOf(video, place.frame)),
  html("span", {}, hit && html("b", {}, `${place.hit}. `), html("span", { class: "id" }, video.id.split(/(?<=[_/])/).map((part) => [part, html("wbr", {})])), hit && [
    html("small", {}, `${clock(hit.start)} to ${clock(hit.end)} · score ${hit.score.toFixed(2)}`),
    hit.text && html("q", {}, hit.text),
  ]));
}

function drawList() {
  const places = listed(), total = search ? counted(search.hits.length, "hit") : counted(videos.length, "video");
  const isWhole = search || videos.length === corpus.videos;
  fill("shown", filter.isSet ? `${number(places.length)} of ${total}` : total, !isWhole && " on this page",
    filter.isPartial && places.length && ", by part of the id");
  fill("chips", ["label", "predicate"].map((field) => state[field] &&
    html("button", { class: "chip", title: "Remove this filter", onclick: () => go({ [field]: "" }) }, `${state[field]} ×`)));
  for (const term of all(".term")) term.setAttribute("aria-pressed", state[term.dataset.field] === term.dataset.name);
  fill("videos", places.map(card));

  const others = filter.isSet ? [...filter.ids].filter((id) => !videoOf(slugOf(id))) : [];
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const nothing = search ? "The search found nothing." : "This store holds no videos yet.";
  fill("elsewhere",
    !places.length && !others.length && html("p", {}, videos.length ? "No video matches." : nothing),
    filter.isSet && corpus.surveyed < corpus.videos &&
      html("p", {}, `Beyond this page, only a sample of ${number(corpus.surveyed)} of the store's videos was looked at.`),
    others.length && [
      html("p", {}, `${counted(others.length, "matching video")} of the store ${others.length > 1 ? "are" : "is"} not on this page. `,
        others.length > MOST_NAMED ? `To see the first ${MOST_NAMED}:` : `To see ${others.length > 1 ? "them" : "it"}:`),
      html("code", {}, ["vidgraph", "view", corpus.url, "-o", "more.html", "--", ...others.slice(0, MOST_NAMED)].map(quoted).join(" ")),
    ]);
}
