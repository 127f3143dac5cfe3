// Load Pyodide and tinymatch's wheel, and then pass the page's calls to tinymatch_site.pad.

const PYODIDE = new URL("../../pyodide/", import.meta.url).href;

// Pyodide reports no progress, and goes on after a failed download. So watch what it fetches.
function watchDownloads(bytes) {
  const plainFetch = fetch;
  let fetched = 0;
  async function count(response) {
    if (!response.ok) throw new Error(`status ${response.status}`);
    const reader = response.body.getReader();
    for (let part; !(part = await reader.read()).done; ) {
      postMessage({ fetched: (fetched += part.value.length), bytes });
    }
  }
  globalThis.fetch = (url, options) => {
    const download = plainFetch(url, options);
    download
      .then((response) => count(response.clone()))
      .catch(({ message }) => postMessage({ failed: `${String(url).split("/").pop()}: ${message}` }));
    return download;
  };
}

async function load() {
  const { wheels, bytes } = await (await fetch(`${PYODIDE}pad.json`)).json();
  watchDownloads(bytes);
  const { loadPyodide } = await import(`${PYODIDE}pyodide.mjs`);
  const packages = wheels.map((wheel) => PYODIDE + wheel);
  const pyodide = await loadPyodide({ indexURL: PYODIDE, packages, stdout() {} });
  postMessage({ starting: true });
  pyodide.runPython("import tinymatch_site.blas; tinymatch_site.blas.install()");
  return pyodide.runPython("import tinymatch_site.pad; tinymatch_site.pad.Pad()");
}

const failed = (error) => postMessage({ failed: error.message.trim().split("\n").pop() });

load().then((pad) => {
  onmessage = ({ data }) => {
    try {
      postMessage({ result: pad.handle(data) });
    } catch (error) {
      failed(error);
    }
  };
  postMessage({ ready: true });
}, failed);
