# This workflow compares each pull request with its base, and posts two comments: the changes in
# the machine code, which need no GPU, and the verdict of measuring on a GPU.
# Set the repository variable KERNREG_SOURCE to a git address or a wheel of kernreg, KERNREG_RUNNER
# to the label of the runner that has the GPU, and KERNREG_GPU to its architecture, such as sm90.
#
# A benchmark runs the code that it measures. A fork can also edit this file, so the `if` below
# is no defence by itself: in the repository's Actions settings, require approval for the
# workflows of all external contributors, and read a change before you approve its run.
name: kernreg gate

on: pull_request

permissions: {}

concurrency:
  group: kernreg-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  # This job runs the pull request's code, so it cannot write anything. It never fails the gate.
  diff:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    continue-on-error: true
    permissions:
      contents: read
    outputs:
      code: ${{ steps.diff.outputs.code }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Install kernreg
        env:
          SOURCE: ${{ vars.KERNREG_SOURCE }}
        run: |
          : "${SOURCE:?set the variable KERNREG_SOURCE to a git address or a wheel of kernreg}"
          python3 -m venv "$RUNNER_TEMP/kernreg"
          "$RUNNER_TEMP/kernreg/bin/pip" install --quiet "$SOURCE"
      - name: Diff the machine code
        id: diff
        env:
          GPU: ${{ vars.KERNREG_GPU }}
        run: |
          "$RUNNER_TEMP/kernreg/bin/kernreg" diff mykernels HEAD^ HEAD --repo . --gpu "$GPU" \
            --format markdown >"$RUNNER_TEMP/code.md" || true
          cat "$RUNNER_TEMP/code.md" >>"$GITHUB_STEP_SUMMARY"
          echo "code=$(base64 -w0 "$RUNNER_TEMP/code.md")" >>"$GITHUB_OUTPUT"

  # A fork's token cannot comment, so its diff stays in the summary of the run.
  diff-comment:
    needs: diff
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - name: Post the diff
        env:
          CODE: ${{ needs.diff.outputs.code }}
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          if [ -n "$CODE" ]; then
            base64 -d <<<"$CODE"
          else
            echo "### Machine code, by kernreg"
            echo "It could not be compared. The cause is in the log:"
            echo "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          fi >code.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.type == "Bot" and (.body | startswith("### Machine code"))) | .id'
          last=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$last" ]; then
            gh api --silent --method PATCH "$issues/comments/$last" --field body=@code.md
          else
            gh api --silent "$issues/$NUMBER/comments" --field body=@code.md
          fi

  measure:
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ${{ vars.KERNREG_RUNNER || 'self-hosted' }}
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      status: ${{ steps.compare.outputs.status }}
      verdict: ${{ steps.compare.outputs.verdict }}
    steps:
      # HEAD is the pull request merged into its base, and HEAD^ is that base.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - name: Install kernreg
        env:
          SOURCE: ${{ vars.KERNREG_SOURCE }}
        run: |
          : "${SOURCE:?set the variable KERNREG_SOURCE to a git address or a wheel of kernreg}"
          python3 -m venv "$RUNNER_TEMP/kernreg"
          "$RUNNER_TEMP/kernreg/bin/pip" install --quiet "$SOURCE"
      - name: Compare
        id: compare
        run: |
          export KERNREG_CACHE="$RUNNER_TOOL_CACHE/kernreg"
          status=0
          "$RUNNER_TEMP/kernreg/bin/kernreg" compare mykernels HEAD^ HEAD --repo . --measure \
            --format markdown >"$RUNNER_TEMP/verdict.md" || status=$?
          echo "status=$status" >>"$GITHUB_OUTPUT"
          echo "verdict=$(base64 -w0 "$RUNNER_TEMP/verdict.md")" >>"$GITHUB_OUTPUT"

  # Make this job the required check. It runs none of the pull request's code, and it fails if
  # nothing was measured.
  verdict:
    needs: measure
    if: always()
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    env:
      FORK: ${{ needs.measure.result == 'skipped' }}
      NUMBER: ${{ github.event.pull_request.number }}
      STATUS: ${{ needs.measure.outputs.status }}
      VERDICT: ${{ needs.measure.outputs.verdict }}
    steps:
      - name: Write the verdict
        run: |
          if [ -n "$VERDICT" ]; then
            base64 -d <<<"$VERDICT"
            if [ "$STATUS" = 1 ]; then
              printf '\n%s\n' \
                "To run these commands in a clone, first run \`git fetch origin pull/$NUMBER/merge\`." \
                "To accept a slowdown, list it in \`benchmarks/mykernels/acknowledged.toml\`."
            fi
          elif [ "$FORK" = true ]; then
            echo "### kernreg: not measured"
            echo "Forks do not reach the GPU. Review the change, then push it to a branch here."
          else
            echo "### kernreg: an error, and no verdict"
            echo "This is not a regression. The cause is in the log:"
            echo "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          fi | tee verdict.md >>"$GITHUB_STEP_SUMMARY"
      - name: Post it
        if: env.FORK != 'true' && needs.measure.result != 'cancelled'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.type == "Bot" and (.body | startswith("### kernreg"))) | .id'
          last=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$last" ]; then
            gh api --silent --method PATCH "$issues/comments/$last" --field body=@verdict.md
          else
            gh api --silent "$issues/$NUMBER/comments" --field body=@verdict.md
          fi
      - name: Pass or fail
        run: |
          if [ -z "$VERDICT" ] || [ "$STATUS" = 2 ]; then
            echo "::error title=No verdict::kernreg could not measure this pull request."
            exit 2
          elif [ "$STATUS" != 0 ]; then
            echo "::error title=Regression::A kernel is slower, wrong, failing or gone."
            exit 1
          fi
