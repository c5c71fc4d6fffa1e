// The overview of the corpus, whose labels and relations are also the filters.

const titleBar = (title, note) =>
  html("div", { class: "bar" }, html("h2", {}, title), note && html("small", {}, note));

function drawCorpus(corpus, videos, toggle) {
  document.title = `${corpus.name} · vidgraph`;
  fill("name", corpus.name);
  const tile = (count, noun, bad) =>
    html("div", { class: bad ? "bad" : "" },
      html("b", {}, count.toLocaleString("en")), html("small", {}, noun));
  fill("counts",
    tile(corpus.videos, "videos"), tile(corpus.failed, "failed", corpus.failed),
    tile(corpus.labels.length, "labels seen"), tile(corpus.relations.length, "relations seen"));

  const among = corpus.surveyed < corpus.videos ? `in a sample of ${corpus.surveyed}` : "videos";
  for (const kind of ["labels", "relations"]) {
    // A video that was asked for by id may have a term that the sample lacks.
    const counts = new Map(corpus[kind]);
    for (const name of videos.flatMap((video) => video[kind])) counts.set(name, counts.get(name) ?? 0);
    const buttons = [...counts].map(([name, count]) =>
      html("button", {
        class: "term", title: name, style: `--share:${percent(count / corpus.surveyed)}`,
        onclick: () => toggle(kind, name),
      }, html("span", { class: "clipped" }, name), html("span", {}, count.toLocaleString("en"))));
    fill(kind, titleBar(kind, among), html("div", { class: "terms" }, buttons));
    byId(kind).hidden = !buttons.length;
  }

  const others = corpus.failed - corpus.failures.reduce((sum, { videos }) => sum + videos, 0);
  fill("failures", titleBar("Failures"),
    corpus.failures.map(({ cause, videos: count, examples: ids }) =>
      html("details", {},
        html("summary", {}, html("b", {}, count.toLocaleString("en")), ` ${cause.replace(/^(\/|\w+:\/\/).*?: /, "")}`),
        ids.map((id) => html("p", {}, id)),
        count > ids.length && html("p", {}, `and ${(count - ids.length).toLocaleString("en")} more`))),
    others && html("p", {}, `and ${others.toLocaleString("en")} with other causes`));
  byId("failures").hidden = !corpus.failed;
  fill("stages", titleBar("Stages"), corpus.stages.map(([name, model]) =>
    html("p", {}, `${name} `, model && html("small", {}, String(model).split("/").pop()))));
}
