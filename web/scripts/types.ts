// Writes the API's types from its OpenAPI description, so that a change to the
// API that would break the page fails the type check.
import { readFileSync, writeFileSync } from "node:fs";

interface Schema {
  $ref?: string;
  allOf?: Schema[];
  enum?: string[];
  type?: string;
  nullable?: boolean;
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: Schema | boolean;
}

function typeOf(s: Schema): string {
  if (s.nullable) return `${typeOf({ ...s, nullable: false })} | null`;
  if (s.$ref) return s.$ref.slice(s.$ref.lastIndexOf("/") + 1);
  if (s.allOf) return s.allOf.map(typeOf).join(" & ");
  if (s.enum) return s.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (s.items) return `(${typeOf(s.items)})[]`;
  if (s.properties) {
    const fields = Object.entries(s.properties).map(([name, field]) => `  ${name}${s.required?.includes(name) ? "" : "?"}: ${typeOf(field)};\n`);
    return `{\n${fields.join("")}}`;
  }
  if (typeof s.additionalProperties === "object") return `Record<string, ${typeOf(s.additionalProperties)}>`;
  if (s.type === "integer") return "number";
  if (s.type === "number" || s.type === "string" || s.type === "boolean") return s.type;
  throw new Error(`no TypeScript for the schema ${JSON.stringify(s)}`);
}

const api = JSON.parse(readFileSync("../internal/api/openapi.json", "utf8")) as { components: { schemas: Record<string, Schema> } };
const types = Object.entries(api.components.schemas).map(([name, s]) => `export type ${name} = ${typeOf(s)};\n`);
writeFileSync("src/api/schema.ts", `// Written by scripts/types.ts.\n\n${types.join("\n")}`);
