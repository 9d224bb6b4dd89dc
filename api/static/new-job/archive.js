// Chosen files as one upload. The tar is a Blob of headers and of the File objects themselves, so
// the browser reads each file from disk only as it sends it.

const BLOCK = 512;
const LARGEST_PLAIN_SIZE = 8 ** 11 - 1;
const encoder = new TextEncoder();

/** One loose file goes as it is. Returns `name`, `blob` and the `paths` in it. */
export function pack(chosen) {
  if (chosen.length === 1 && !chosen[0].path.includes("/")) {
    return { name: chosen[0].path, blob: chosen[0].file, paths: [chosen[0].path] };
  }
  const top = chosen[0]?.path.split("/")[0];
  const isOneFolder = chosen.every(({ path }) => path.startsWith(`${top}/`));
  const members = chosen
    .map(({ path, file }) => ({ path: isOneFolder ? path.slice(top.length + 1) : path, file }))
    .filter(({ path }) => !/(^|\/)\./.test(path)) // .git and .env stay on this machine.
    .sort((a, b) => (a.path < b.path ? -1 : 1)); // The same files give the same digest.
  if (!members.length) throw new Error("That folder has no files in it.");
  const twin = members.find(({ path }, index) => path === members[index - 1]?.path);
  if (twin) throw new Error(`Two of the files are called ${twin.path}. Put them in separate folders.`);

  const parts = members.flatMap(({ path, file }) => [...headers(path, file.size), file, padding(file.size)]);
  return {
    name: `${isOneFolder ? top : "files"}.tar`,
    blob: new Blob([...parts, new Uint8Array(2 * BLOCK)]),
    paths: members.map(({ path }) => path),
  };
}

function headers(path, size) {
  if (/^[ -~]{1,100}$/.test(path) && size <= LARGEST_PLAIN_SIZE) return [header(path, size, "0")];
  // A POSIX extended header holds what the plain one cannot, and overrides it.
  const records = encoder.encode(record("path", path) + record("size", size));
  return [header("extended", records.length, "x"), records, padding(records.length), header("file", 0, "0")];
}

/** A record starts with its own length in bytes, those digits included. */
function record(key, value) {
  const text = ` ${key}=${value}\n`;
  const rest = encoder.encode(text).length;
  return rest + String(rest + String(rest).length).length + text;
}

function header(name, size, type) {
  const block = new Uint8Array(BLOCK);
  const write = (offset, text) => encoder.encodeInto(text, block.subarray(offset));
  const octal = (number, digits) => `${number.toString(8).padStart(digits, "0")}\0`;
  write(0, name);
  write(100, octal(0o644, 7) + octal(0, 7) + octal(0, 7)); // Mode, owner and group.
  write(124, octal(size, 11) + octal(0, 11)); // Size and time.
  write(148, " ".repeat(8) + type); // The checksum counts its own place as spaces.
  write(257, "ustar\x0000");
  write(148, octal(block.reduce((sum, byte) => sum + byte, 0), 6));
  return block;
}

const padding = (size) => new Uint8Array((BLOCK - (size % BLOCK)) % BLOCK);
