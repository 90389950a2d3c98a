import { useState } from "preact/hooks";
import { failureOf, signIn } from "../api/client";
import { sentence } from "../format";
import { Brand } from "../parts/Brand";
import { useTitle } from "../parts/Toolbar";

export function SignIn() {
  const [problem, setProblem] = useState("");
  useTitle("Sign in");
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const token = new FormData(event.currentTarget as HTMLFormElement).get("token") as string;
    signIn(token).catch((error: unknown) => setProblem(sentence(failureOf(error).message)));
  };
  return (
    <main class="sign-in">
      <form class="card" method="post" onSubmit={submit}>
        <Brand />
        <h1>Sign in</h1>
        <label>
          Token <input name="token" type="password" autocomplete="current-password" required aria-invalid={Boolean(problem)} />
        </label>
        {problem && (
          <p class="notice failure" role="alert">
            {problem}
          </p>
        )}
        <button class="primary">Sign in</button>
        <p class="muted">
          The token is in the collector's <code>--token-file</code>, or its <code>HOPSIGHT_TOKEN</code>.
        </p>
      </form>
    </main>
  );
}
