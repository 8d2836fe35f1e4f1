// JSON Schemas in words.

export class Schemas {
  // The titled objects that `describe` has met, for the caller to list with their fields.
  named = new Map();

  constructor(components) {
    this.components = components;
  }

  describe(schema) {
    if (schema.$ref) return this.describe(this.components[schema.$ref.split("/").at(-1)]);
    if (schema.properties && schema.title) {
      this.named.set(schema.title, schema);
      return schema.title;
    }
    if (schema.properties) {
      const fields = Object.entries(schema.properties);
      return `{${fields.map(([name, field]) => `"${name}": ${this.describe(field)}`).join(", ")}}`;
    }
    if (schema.items) return `[${this.describe(schema.items)}, …]`;
    if (schema.additionalProperties?.type) return `{name: ${schema.additionalProperties.type}, …}`;
    return schema.type ?? schema.anyOf?.map((each) => this.describe(each)).join(" or ") ?? "anything";
  }
}
