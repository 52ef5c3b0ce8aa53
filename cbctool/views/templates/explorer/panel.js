// What the panel beside the graph says about all edges, a search, a class or an edge.
"use strict";
const MAX_PARTS_NAMED = 10;

// The page's own notes say this if it was made with so low a threshold.
function missingEdgesNote() {
  if (state.threshold >= data.min_shared || data.threshold < data.min_shared) return [];
  return [note(`This model makes no use of sharing weaker than ${data.min_shared}, so such edges are missing.`)];
}

function overviewPanel() {
  const edges = edgesAbove(data.edges, state.threshold);
  const notes = [...data.notes.map((text) => note(sentence(text))), ...missingEdgesNote()];
  if (edges.length) return [heading("Edges"), ...notes, ...edgeTable(edges, "Classes", (edge) => edge.name)];
  const strongest = data.edges.slice(0, 1).map((edge) => paragraph("The strongest pair: ", linkTo(edge)));
  return [heading("Nothing is shared at this threshold"), ...notes, ...strongest, strengthMeaning()];
}

function searchPanel(nodes) {
  const entries = nodes.slice(0, state.rows).map((node) => {
    const edges = edgesAbove(node.edges, state.threshold).length;
    return element("li", {}, linkTo(node), ` (${counted(edges, "edge")})`);
  });
  const title = heading(`${nodes.length} of ${data.nodes.length} classes match`);
  return [title, ...withCutNotice(element("ul", {}, ...entries), nodes.length, "classes")];
}

const otherEnd = (edge, node) => edge.nodes.find((end) => end !== node);

// The name of a class's nearest and their strength, with the edge and the class if the page holds them.
function nearestTo(node) {
  if (!node.nearest) return null;
  const [name, strength] = node.nearest;
  const edge = node.edges.find((one) => one.strength === strength);
  const other = edge ? otherEnd(edge, node) : data.nodes.find((one) => one.name === name);
  return { name: other?.name ?? name, strength, edge, other };
}

function nearestInWords(node) {
  const nearest = nearestTo(node);
  if (!nearest) return [paragraph("It shares no part with any other class, however weakly, so none is nearest.")];
  const { name, strength, edge, other } = nearest;
  const named = other ? linkTo(other) : `${name} (not on this page)`;
  if (strength === null) {
    const reason = "They share no part that the model uses, but that class has the part most like one of its own.";
    return [paragraph("Its nearest class is ", named, "."), note(reason)];
  }
  const words = paragraph("Its nearest class is ", named, `, at strength ${strength.toFixed(3)}.`);
  return [words, ...(edge ? [paragraph(linkTo(edge, "See what they share"))] : []), strengthMeaning()];
}

function nodePanel(node) {
  const edges = edgesAbove(node.edges, state.threshold);
  const table = () => edgeTable(edges, "Shares parts with", (edge) => otherEnd(edge, node).name);
  const none = () => [paragraph(`It has no edge at threshold ${rounded(state.threshold)}.`), ...nearestInWords(node)];
  return [heading(breakable(node.name)), ...(edges.length ? table() : none())];
}

function strengthInWords(edge) {
  const strength = bold(`Strength ${edge.strength.toFixed(3)}.`);
  if (!edge.photos) return [paragraph(strength), strengthMeaning()];
  const found = ` The best part is found in ${edge.found} of ${edge.photos} photos of the class that shows it less.`;
  const interval = ` The true share is likely ${percent(edge.low)} to ${percent(edge.high)} % (a 95 % interval).`;
  const formula = note("Strength is found ÷ (photos + 1), which is cautious where photos are few.");
  return [paragraph(strength, found, interval), formula];
}

function supportInWords(edge) {
  if (!edge.model_strengths) return [];
  const having = edge.model_strengths.filter((strength) => strength > state.threshold).length;
  return [paragraph(`${having} of the ${edge.model_strengths.length} models have this edge.`)];
}

function distanceInWords(edge) {
  if (!hasDistances) return [];
  const word = edge.ancestor.replace(/\.n\.\d+$/, "").replaceAll("_", " ");
  const group = data.taxonomy === "WordNet" ? `“${word}” (${edge.ancestor})` : `“${edge.ancestor}”`;
  const words = paragraph(bold(`${DISTANCE} ${edge.distance}.`), ` Both belong to ${group}.`);
  if (edge.surprising) {
    words.append(element("b", { className: "surprising" }, " Surprising: farther apart than chance."));
  }
  return [words, distanceMeaning()];
}

const partTitle = (edge, part) => edge.titles[part] ?? part;

function partsInWords(edge, parts) {
  const threshold = rounded(state.threshold);
  if (edge.strength <= state.threshold) {
    const warning = `This pair has no edge at threshold ${threshold}.`;
    return element("p", { id: "parts-above", className: "warning" }, warning);
  }
  const rest = parts.length - MAX_PARTS_NAMED;
  const titles = parts.slice(0, MAX_PARTS_NAMED).map((part) => partTitle(edge, part));
  const numbers = titles.join(", ") + (rest > 0 ? ` and ${rest} more` : "");
  const count = bold(counted(parts.length, "shared part"));
  return element("p", { id: "parts-above" }, count, ` above ${threshold}: no. ${numbers}.`);
}

function partPatches(edge, { part, sides }) {
  const strength = edge.part_strengths[edge.parts.indexOf(part)];
  const title = `Part ${partTitle(edge, part)}`;
  const rows = edge.nodes.flatMap((node, side) => {
    const patches = sides[side].map((i) => markedPatch(data.pictures[i], `${title} in ${node.name}`));
    const row = patches.length ? element("div", { className: "patches" }, ...patches) : note("No photos were given.");
    return [paragraph(node.name), row];
  });
  return [element("h4", {}, `${title}, strength ${strength.toFixed(3)}`), ...rows];
}

function patchesOf(edge, parts) {
  if (!edge.shared.length) {
    const unmade = "To see the parts in photos, make this page with scg --train IMAGES.";
    return [note(data.pictures.length ? "Only the strongest edges have patches." : unmade)];
  }
  // A pair without an edge still shows the part that comes nearest to making one.
  const shown = edge.shared.filter(({ part }, rank) => rank === 0 || parts.includes(part));
  const which = shown.length < parts.length ? `The strongest ${shown.length} are shown. ` : "";
  const help = "Patches are cut from training photos, and the yellow frame marks the part. Choose one to enlarge it.";
  return [note(which, help), ...shown.flatMap((shared) => partPatches(edge, shared))];
}

function edgePanel(edge) {
  const parts = partsAbove(edge, state.threshold);
  return [
    heading(breakable(edge.name)),
    ...strengthInWords(edge),
    ...supportInWords(edge),
    ...distanceInWords(edge),
    partsInWords(edge, parts),
    ...patchesOf(edge, parts),
  ];
}

function backButton() {
  const previous = itemById.get(state.trail.at(-2));
  const start = folded(state.query) ? "the search" : "all edges";
  const back = button("back", `← Back to ${previous?.short ?? start}`, goBack);
  back.title = "Escape";
  back.setAttribute("aria-keyshortcuts", "Escape");
  return back;
}

function panelContent() {
  const chosen = chosenItem();
  if (chosen) return [backButton(), ...(chosen.kind === "edge" ? edgePanel(chosen) : nodePanel(chosen))];
  return folded(state.query) ? searchPanel(matchingNodes(state.query)) : overviewPanel();
}

function drawPanel() {
  const panel = byId("details");
  const focused = panel.contains(document.activeElement) && document.activeElement.id;
  panel.replaceChildren(...panelContent());
  if (focused) byId(focused)?.focus({ preventScroll: true });
}
