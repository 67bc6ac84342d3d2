const { describe, expect, jest: mocks, test } = require("@jest/globals");
const { useAnillo } = require("anillodb/jest");

mocks.useFakeTimers();

describe.each(["east", "west"])("with fake timers, in %s", (name) => {
  const anillo = useAnillo({ flags: [`--dc=${name}`] });

  test("a block has a node of its own", async () => {
    expect(anillo.datacenter).toBe(name);
    await expect(anillo.advance(-1)).rejects.toThrow("forward");
  });
});
