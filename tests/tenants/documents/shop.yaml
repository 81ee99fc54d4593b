openapi: 3.0.3
info: {title: Shop, version: 2024-01-01}
servers:
  - url: "http://127.0.0.1:{port}/{version}"
    variables: {port: {}, version: {default: v1}}
security: [{bearer: []}]
paths:
  /items/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getItem
      tags: [items]
      description: <p>Fetch an <code>item</code>.</p>
      responses:
        200:
          content: {application/json: {schema: {$ref: "#/components/schemas/Shop Item"}}}
    put:
      operationId: putItem
      tags: [items]
      requestBody: &item
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Shop Item"}}}
    delete: {operationId: deleteItem, tags: [items], security: [{basic: []}]}
  /items:
    post: {operationId: addItem, tags: [items], requestBody: *item}
    patch:
      operationId: patchItems
      requestBody:
        content: {application/json: {schema: {type: array, items: {type: integer}}}}
  /find/{label}/{matrix}:
    get:
      operationId: find
      security: [{key: [], session: []}]
      parameters:
        - {name: label, in: path, style: label, explode: true, schema: {type: array}}
        - {name: matrix, in: path, style: matrix, schema: {type: object}}
        - {name: label, in: query, schema: {type: array}}
        - {name: csv, in: query, explode: false, schema: {type: array}}
        - {name: pipes, in: query, style: pipeDelimited, schema: {type: array}}
        - {name: deep, in: query, style: deepObject, schema: {type: object}}
        - {name: spread, in: query, schema: {type: object}}
        - {name: json, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: on, in: query, schema: {type: string, enum: [yes, no, 2024-01-01]}}
        - {name: api_key, in: query, required: true, schema: {type: string}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
        - {name: theme, in: cookie, schema: {type: string}}
  /charges:
    post:
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema:
              required: [amount]
              properties: {amount: {type: integer}, lines: {type: array}}
            encoding: {lines: {style: deepObject}}
  /photos:
    post:
      operationId: upload
      requestBody:
        content:
          multipart/form-data:
            schema:
              properties: {photo: {type: string, format: binary}, meta: {type: object}}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic}
    key: {type: apiKey, in: query, name: api_key}
    session: {type: apiKey, in: cookie, name: sid}
  schemas:
    Shop Item:
      type: object
      required: [id, name]
      properties:
        id: {type: string, readOnly: true}
        name: {type: string, pattern: "(unclosed"}
        price: {type: number, minimum: 0, exclusiveMinimum: true, nullable: true}
        parts: {type: array, items: {$ref: "#/components/schemas/Shop Item"}}
