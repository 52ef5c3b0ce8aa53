// The explorable graph. Names come from users, so they only ever become text nodes and canvas labels.
"use strict";
const data = JSON.parse(document.getElementById("graph-data").textContent);
const [search, slider, statusLine, details] = ["search", "threshold", "status", "details"].map((id) =>
  document.getElementById(id),
);
const MOST_LISTED = 60;
const MOST_PARTS_NAMED = 10;
const place = (node, layout) => ({ x: node.at[layout][0] * 1.25, y: node.at[layout][1] * 1.25 });

const cy = cytoscape({
  container: document.getElementById("graph"),
  elements: [
    ...data.nodes.map((node, i) => ({ data: { id: `n${i}`, ...node }, position: place(node, 0) })),
    ...data.edges.map((edge, i) => ({
      data: { ...edge, id: `e${i}`, source: `n${edge.ends[0]}`, target: `n${edge.ends[1]}` },
      classes: edge.kinship?.surprising ? "surprising" : "",
    })),
  ],
  layout: { name: "preset", fit: false },
  maxZoom: 3,
  minZoom: 0.02,
  textureOnViewport: data.nodes.length > 300,
  style: [
    {
      selector: "node",
      style: {
        label: "data(short)", width: 9, height: 9, "background-color": "#333", "font-size": 11,
        "min-zoomed-font-size": 4, "text-margin-y": -1, "text-background-color": "white", "text-background-opacity": 0.8,
      },
    },
    { selector: "node.isolated", style: { "background-color": "#bbb", color: "#777", width: 5, height: 5 } },
    { selector: "node.found", style: { "text-background-color": "#F0E442", "text-background-opacity": 1, color: "black" } },
    { selector: "edge", style: { width: "mapData(weight, 1, 12, 2.5, 7)", "line-color": "#0072B2", "curve-style": "straight" } },
    { selector: "edge.surprising", style: { "line-color": "#D55E00", "line-style": "dashed" } },
    { selector: "edge:selected", style: { "underlay-color": "#F0E442", "underlay-opacity": 1, "underlay-padding": 6 } },
    { selector: "edge.below", style: { display: "none" } },
  ],
});

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const percent = (share) => Math.round(100 * share);
const nameOf = (edge) => `${edge.source().data("name")} – ${edge.target().data("name")}`;

function focus(elements) {
  cy.fit(elements, 30);
  if (cy.zoom() > 1.5) cy.zoom(1.5).center(elements);
}

function list(title, items, label, show) {
  const buttons = items.slice(0, MOST_LISTED).map((item) => {
    const button = element("button", label(item), item.hasClass("surprising") ? "surprising" : "");
    button.addEventListener("click", () => {
      focus(item.isEdge() ? item.connectedNodes() : item.closedNeighborhood());
      show(item);
    });
    return button;
  });
  details.replaceChildren(element("h3", title), ...buttons);
}

function showEdge(edge) {
  const { strength, components, found, photos, low, high, support, kinship, shared } = edge.data();
  const parts = components.split(",");
  const named = parts.length > MOST_PARTS_NAMED ? `${parts.length} parts` : `parts ${parts.join(", ")}`;
  cy.$(":selected").unselect();
  edge.select();
  details.replaceChildren(
    element("h3", nameOf(edge)),
    element("p", `Strength ${strength.toFixed(3)}; ${named}.`),
  );
  if (photos) {
    const where = `The best of them is found in ${found} of ${photos} photos of the class that shows it less`;
    details.append(element("p", `${where}; the 95 % interval is ${percent(low)} to ${percent(high)} %.`));
  }
  if (support !== undefined) details.append(element("p", `In ${percent(support)} % of the models.`));
  if (kinship) details.append(element("p", `Distance ${kinship.distance}, through ${kinship.ancestor}.`));
  if (kinship?.surprising) details.append(element("p", "Surprising: farther apart than chance.", "surprising"));
  for (const { part, sides } of shared) {
    details.append(element("h3", `Part ${part}`));
    [edge.source(), edge.target()].forEach((node, side) => {
      const images = sides[side].map((i) => Object.assign(element("img", "", "patch"), { src: data.pictures[i], alt: "" }));
      details.append(element("p", node.data("name")), ...images);
    });
  }
  if (!shared.length) {
    const reason = data.pictures.length ? "Only the strongest edges have patches." : "scg --train IMAGES adds the patches.";
    details.append(element("p", reason, "note"));
  }
}

const showNode = (node) => list(node.data("name"), node.connectedEdges().not(".below"), nameOf, showEdge);

function overview() {
  const edges = cy.edges().not(".below");
  list(edges.length ? "Strongest edges" : "Nothing is shared at this threshold", edges, nameOf, showEdge);
  if (data.edges[0]?.photos) {
    const meaning = "A strength of 0.8 means that one part is found in at least 80 % of the photos of both classes.";
    details.prepend(element("p", meaning, "note"));
  }
  details.prepend(...data.notes.map((note) => element("p", `${note[0].toUpperCase()}${note.slice(1)}.`, "note")));
  if (edges.filter(".surprising").length) {
    details.prepend(element("p", "Dashed orange edges join classes that are farther apart than chance.", "note"));
  }
}

function fitAll() {
  const connected = cy.nodes().not(".isolated");
  focus(connected.length ? connected : cy.nodes());
}

let layout = 0;
function setThreshold(threshold) {
  const wanted = threshold < data.threshold ? 1 : 0;
  cy.batch(() => {
    cy.edges().forEach((edge) => edge.toggleClass("below", edge.data("strength") <= threshold));
    cy.nodes().forEach((node) => node.toggleClass("isolated", node.connectedEdges().not(".below").empty()));
    if (wanted !== layout) cy.nodes().positions((node) => place(node.data(), wanted));
  });
  if (wanted !== layout) fitAll();
  layout = wanted;
  const connected = cy.nodes().not(".isolated").length;
  statusLine.textContent =
    `${threshold.toFixed(3)}: ${cy.edges().not(".below").length} edges, ${connected} of ${data.nodes.length} classes`;
  overview();
}

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();

search.addEventListener("input", () => {
  const query = folded(search.value.trim());
  const found = cy.nodes().removeClass("found").filter((node) => query && folded(node.data("name")).includes(query));
  found.addClass("found");
  if (!query) return overview();
  if (found.length) focus(found);
  list(`${found.length} of ${data.nodes.length} classes match`, found, (node) => node.data("name"), showNode);
});
slider.addEventListener("input", () => setThreshold(Number(slider.value)));
document.getElementById("fit").addEventListener("click", fitAll);
cy.on("tap", "edge", (event) => showEdge(event.target));
cy.on("tap", "node", (event) => showNode(event.target));
cy.on("tap", (event) => event.target === cy && overview());

Object.assign(slider, { min: data.lowest, value: data.threshold });
setThreshold(data.threshold);
fitAll();
