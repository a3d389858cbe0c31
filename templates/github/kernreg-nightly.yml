# This workflow measures the default branch's new commits on a GPU, keeps the results on a branch of
# their own, and deploys the site. In the repository's Pages settings, choose GitHub Actions as the
# source. Set the variables KERNREG_SOURCE and KERNREG_RUNNER, as kernreg-gate.yml describes.
# Set the variable KERNREG_SITE_URL to the site's address, so that its feed has absolute links.
name: kernreg nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions: {}

concurrency: kernreg-nightly

defaults:
  run:
    shell: bash

jobs:
  measure:
    runs-on: ${{ vars.KERNREG_RUNNER || 'self-hosted' }}
    timeout-minutes: 720
    permissions:
      contents: write
    env:
      RESULTS: kernreg-results
      KERNREG_SITE_URL: ${{ vars.KERNREG_SITE_URL }}
    outputs:
      site: ${{ steps.site.outcome }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install kernreg
        env:
          SOURCE: ${{ vars.KERNREG_SOURCE }}
        run: |
          : "${SOURCE:?set the variable KERNREG_SOURCE to a git address or a wheel of kernreg}"
          python3 -m venv "$RUNNER_TEMP/kernreg"
          "$RUNNER_TEMP/kernreg/bin/pip" install --quiet "$SOURCE"
      - name: Restore the results
        id: restore
        env:
          BRANCH: ${{ github.event.repository.default_branch }}
        run: |
          git remote set-head origin "$BRANCH"
          mkdir -p results
          if git rev-parse --quiet --verify "origin/$RESULTS"; then
            git archive "origin/$RESULTS" | tar -x -C results
          fi
      - name: Measure what is new
        run: |
          export KERNREG_CACHE="$RUNNER_TOOL_CACHE/kernreg"
          "$RUNNER_TEMP/kernreg/bin/kernreg" run mykernels NEW --repo .
      # This step also runs after a commit that did not build, or a run that was cut short.
      - name: Keep the results
        if: always() && steps.restore.outcome == 'success'
        env:
          TOKEN: ${{ github.token }}
        run: |
          git add --force results
          tree=$(git write-tree --prefix=results/)
          parent=$(git rev-parse --quiet --verify "origin/$RESULTS" || true)
          if [ -z "$parent" ] || [ "$tree" != "$(git rev-parse "$parent^{tree}")" ]; then
            commit=$(git -c user.name=kernreg -c user.email= commit-tree "$tree" \
              ${parent:+-p "$parent"} -m "Results up to $GITHUB_SHA")
            login=$(printf 'x-access-token:%s' "$TOKEN" | base64 -w0)
            git -c "http.extraHeader=Authorization: Basic $login" \
              push origin "$commit:refs/heads/$RESULTS"
          fi
      - uses: actions/upload-pages-artifact@v5
        id: site
        if: ${{ !cancelled() && hashFiles('html/index.html') != '' }}
        with:
          path: html
      - name: Fail on an open regression
        if: ${{ !cancelled() && steps.site.outcome == 'success' }}
        run: |
          export KERNREG_CACHE="$RUNNER_TOOL_CACHE/kernreg"
          "$RUNNER_TEMP/kernreg/bin/kernreg" regressions mykernels --format markdown \
            >>"$GITHUB_STEP_SUMMARY"

  deploy:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.site == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deploy
