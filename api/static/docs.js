SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  deepLinking: true,
  validatorUrl: null,
  // With this header, "Try it out" works for someone who has signed in to the dashboard.
  requestInterceptor(request) {
    request.headers["X-Hubtune-Dashboard"] = "1";
    return request;
  },
});
