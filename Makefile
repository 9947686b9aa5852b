# The scripts say what they install. Tools go in $TB_TOOLS, by default .local/tools.
scripts := e2e/scripts

.PHONY: help generate test up down image

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

test: ## Every check and test, in an environment of its own (root)
	@$(scripts)/test.sh

generate: ## Rewrite the CRDs and docs/resource.md from the types in crd/
	@TB_GENERATE=1 cargo test --quiet --workspace --test generated

up: ## Leave a cluster, databases, Prometheus and the operator running (root)
	@$(scripts)/up.sh .local
	@bash -c '. .local/env && $(scripts)/deploy.sh'
	@echo "Ready. To use it: . .local/env"

down: ## Remove what `up` started
	@$(scripts)/down.sh .local

image: ## Write the container image to dist/throttled-batch.tar
	@$(scripts)/build-image.sh
