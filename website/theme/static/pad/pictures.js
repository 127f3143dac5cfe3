// Pictures from files. Each is kept as a data URL, small enough for the browser's storage.

const LARGEST = 640; // pixels a side
const SMALL_FILE = 60_000; // bytes

export async function readPicture(file) {
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read. Try PNG or JPEG.`);
  });
  const scale = Math.min(1, LARGEST / Math.max(image.width, image.height));
  if (scale === 1 && file.size <= SMALL_FILE && /^image\/(png|jpeg)$/.test(file.type)) {
    return new Promise((resolve) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result);
      reader.readAsDataURL(file);
    });
  }
  const [width, height] = [image.width, image.height].map((side) => Math.ceil(side * scale));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const pen = canvas.getContext("2d");
  pen.imageSmoothingQuality = "high";
  pen.drawImage(image, 0, 0, width, height);
  const opaque = pen.getImageData(0, 0, width, height).data.every((v, i) => i % 4 < 3 || v === 255);
  return canvas.toDataURL(opaque ? "image/jpeg" : "image/png", 0.9);
}

const EXAMPLES = new URL("../examples/", import.meta.url);

async function fetched(path) {
  const response = await fetch(new URL(path, EXAMPLES));
  if (!response.ok) throw new Error("The ready-made symbols could not be fetched. Try again.");
  return response;
}

/** The ready-made "support" or "queries", as {name, picture}. */
export async function readyMade(part) {
  const paths = (await (await fetched("index.json")).json())[part];
  const one = async (path) => ({
    name: path.split("/")[1].replace(/\.\w+$/, ""),
    picture: await readPicture(await (await fetched(path)).blob()),
  });
  return Promise.all(paths.map(one));
}
