// Changes a part of the page into its newer version, and leaves alone what the reader has opened, typed or selected.

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  copyAttributes(old, fresh);
  morphChildren(old, fresh);
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "disabled") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
}

// An element with an id only ever becomes one with the same id, so a button never turns into another's under the pointer.
function morphChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const wantedIds = new Set(wanted.map((node) => node.id));
  for (const node of [...old.children]) if (node.id && !wantedIds.has(node.id)) node.remove();

  let next = old.firstChild;
  for (const node of wanted) {
    const match = matchFor(node, next);
    if (!match) {
      old.insertBefore(node, next);
      continue;
    }
    // Moving the others out of the way keeps the focus where it is.
    while (next !== match) {
      const skipped = next;
      next = next.nextSibling;
      if (skipped.id) old.append(skipped);
      else skipped.remove();
    }
    next = match.nextSibling;
    morph(match, node);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

function matchFor(node, next) {
  if (!node.id) return next && !next.id && kindOf(next) === kindOf(node) ? next : null;
  while (next && next.id !== node.id) next = next.nextSibling;
  return next;
}

function kindOf(node) {
  return `${node.nodeName} ${node.dataset?.post} ${node.dataset?.load} ${node.hasAttribute?.("data-keep")}`;
}
