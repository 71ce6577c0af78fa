export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Runs `job` after each pause, never twice at once, until `signal` aborts. */
export async function every(milliseconds, signal, job) {
  for (await sleep(milliseconds); !signal.aborted; await sleep(milliseconds)) await job();
}
