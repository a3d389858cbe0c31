// The reader's choice of GPU, which holds across pages.
// The address decides. Without one, the GPU that the reader picked last does, and then the page's own.
"use strict";

const PICKER = byId("gpu");
const GPUS = [...PICKER.options].map(({ value }) => value);

/** An address names a GPU, or one of its series, as in "NVIDIA-H200.py3.12-trace". */
function findGpu(name) {
  const matches = GPUS.filter((gpu) =>
    `${name}.`.toLowerCase().startsWith(`${gpu}.`.toLowerCase()),
  );
  return name ? matches.sort((one, other) => other.length - one.length)[0] : undefined;
}

/** The browser may be set to refuse storage. The links then still carry the choice. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

function showGpu() {
  for (const section of all("[data-gpu]")) section.hidden = section.dataset.gpu !== PICKER.value;
  if (GPUS.length > 1) {
    for (const link of all("[data-keeps-gpu]"))
      link.search = new URLSearchParams({ machine: PICKER.value });
  }
  markOverflow();
  for (const box of all(".from-the-right")) box.scrollLeft = box.scrollWidth;
}

const { machine: askedMachine } = readAddress();
const gpuNotice =
  askedMachine && !findGpu(askedMachine) ? `There are no results for “${askedMachine}”.` : "";
const lastPicked = withStorage((storage) => storage.getItem("kernreg-gpu"));
PICKER.value = findGpu(askedMachine) ?? findGpu(lastPicked) ?? PICKER.value;
PICKER.addEventListener("change", () => {
  withStorage((storage) => storage.setItem("kernreg-gpu", PICKER.value));
  writeAddress({ ...readAddress(), machine: PICKER.value });
  show("notice");
  showGpu();
});
show("notice", gpuNotice);
showGpu();
