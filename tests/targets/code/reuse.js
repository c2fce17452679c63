// Runs functions one after another, and frees each so that the next can take its address. Prints
// the CPU time of each. Line 3 of a function's source has its loop.
console.log("pid", process.pid);
const getCpuSeconds = () => process.threadCpuUsage().user / 1e6;
for (let index = 0; index < 12; index++) {
  const source = `(function step_${index}(count) {
    let value = ${index};
    while (count--) value = (value * 33 + count) | 0;
    return value;
  })`;
  let step = require("node:vm").runInThisContext(source, `step_${index}.js`);
  const start = getCpuSeconds();
  while (getCpuSeconds() < start + 0.1) step(200000);
  console.log(`step_${index}`, getCpuSeconds() - start);
  step = null;
  for (let i = 0; i < 2; i++) globalThis.gc();
}
