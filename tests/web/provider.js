// An OpenID Connect provider for the tests. Its own log-in form takes any name and any password.
import Provider from "oidc-provider";

const client = (id, redirect) => ({ client_id: id, client_secret: `the-secret-of-${id}`, redirect_uris: [redirect] });

new Provider("http://127.0.0.1:9000", {
  clients: [
    client("apache", "http://localhost/gpuacct/redirect"),
    client("oauth2-proxy", "http://localhost:4180/oauth2/callback"),
    client("gpuacct", "http://localhost/hpc/gpus/login/done"),
  ],
  pkce: { required: (_, { clientId }) => clientId === "gpuacct" },
  claims: { profile: ["preferred_username"], email: ["email", "email_verified"], "org.cilogon.userinfo": ["eppn"] },
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, preferred_username: name, email: `${name}@example.org`, email_verified: true, eppn: `${name}@example.org` }),
  }),
}).listen(9000, "127.0.0.1");
