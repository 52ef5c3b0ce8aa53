"""Why a model decides as it does: scores taken apart, and the training patches that parts match."""
