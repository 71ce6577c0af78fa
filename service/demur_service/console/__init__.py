"""The pages for reviewers and operators."""

from fastapi import APIRouter

router = APIRouter()
