// asv writes each version across the top of a graph, where they overlap. Slanted, they do not.
"use strict";

document.head.append(
  Object.assign(document.createElement("style"), {
    textContent: `
      #main-graph { margin-top: 4em; height: calc(100% - 4em) !important; }
      #main-graph > div[style*="top: -2ex"] {
        rotate: -55deg;
        transform-origin: 0 100%;
        background: none !important;
        white-space: nowrap;
      }`,
  }),
);
